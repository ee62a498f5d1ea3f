# A program that allocates only through other libraries names none of our symbols, and a linker
# under --as-needed would drop us. This is one word so that no build system can reorder it.
keep_library = '-Wl,--push-state,--no-as-needed,@0@,--pop-state'

stickymalloc_dep = declare_dependency(
  link_with: stickymalloc_library,
  link_args: keep_library.format(stickymalloc_library.full_path()),
  include_directories: public_includes,
)
meson.override_dependency('stickymalloc', stickymalloc_dep)

keep = static_library(
  'keep',
  'keep.cpp',
  cpp_args: library_args + '-g0',
  include_directories: library_includes,
  pic: true,
)
custom_target(
  input: keep.extract_objects('keep.cpp'),
  output: 'stickymalloc-keep.o',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: get_option('libdir'),
)

# Paths start from the file's own place, so that the tree can move. A system package stays put.
pc_prefix = get_option('prefix')
pc_libs = ['-L${libdir}', '${libdir}/stickymalloc-keep.o', '-lstickymalloc']
if pc_prefix != '/usr'
  pc_libs += '-Wl,-rpath,${libdir}'
  if not get_option('libdir').startswith('/')
    pc_prefix = '${pcfiledir}/..'
    foreach _ : get_option('libdir').split('/')
      pc_prefix += '/..'
    endforeach
  endif
endif

configure_file(
  input: 'stickymalloc.pc.in',
  output: 'stickymalloc.pc',
  configuration: {
    'PREFIX': pc_prefix,
    'LIBDIR': '${prefix}' / get_option('libdir'),
    'INCLUDEDIR': '${prefix}' / get_option('includedir'),
    'VERSION': meson.project_version(),
    'LIBS': ' '.join(pc_libs),
  },
  install_dir: get_option('libdir') / 'pkgconfig',
)

headers_from_libdir = run_command(
  'realpath', '-ms', '--relative-to', get_option('prefix') / get_option('libdir'),
  get_option('prefix') / get_option('includedir'),
  check: true,
).stdout().strip()
foreach file : ['stickymalloc-config.cmake', 'stickymalloc-config-version.cmake']
  configure_file(
    input: file + '.in',
    output: file,
    format: 'cmake@',
    configuration: {
      'HEADERS_FROM_LIBDIR': headers_from_libdir,
      'KEEP_LIBRARY': keep_library.format('${_stickymalloc_library}'),
      'VERSION': meson.project_version(),
    },
    install_dir: get_option('libdir') / 'cmake' / 'stickymalloc',
  )
endforeach
