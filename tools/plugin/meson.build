plugin = get_option('plugin').require(
  not meson.is_cross_build(),
  error_message: 'a native sticky-cc serves every target, through --target',
)
llvm_configs = [get_option('llvm_config')]
if llvm_configs == ['']
  llvm_configs = ['llvm-config-19']
  foreach suffix : ['-22', '-21', '-20', '-18', '']
    llvm_configs += 'llvm-config' + suffix
  endforeach
endif
llvm_config = find_program(llvm_configs, version: ['>=18', '<23'], required: plugin)
if not llvm_config.found()
  subdir_done()
endif
llvm_includes = ['-isystem', run_command(llvm_config, '--includedir', check: true).stdout().strip()]
llvm_bindir = run_command(llvm_config, '--bindir', check: true).stdout().strip()
clang = find_program(llvm_bindir / 'clang', required: plugin)
foreach header : ['llvm/Pass.h', 'clang/Frontend/FrontendPluginRegistry.h']
  if not (clang.found() and cpp.has_header(header, args: llvm_includes, required: plugin))
    subdir_done()
  endif
endforeach

has_rtti = run_command(llvm_config, '--has-rtti', check: true).stdout().strip() == 'YES'
# LLVM's headers take most of the time to compile, so they are read once. Clang has all the symbols.
shared_module(
  'plugin',
  'accesses.cpp',
  'barriers.cpp',
  'emit.cpp',
  'frontend.cpp',
  'globals.cpp',
  'hoist.cpp',
  'library.cpp',
  'plan.cpp',
  'plugin.cpp',
  'rooms.cpp',
  'scopes.cpp',
  'stack.cpp',
  'survey.cpp',
  policy_reader_sources,
  name_prefix: '',
  cpp_args: llvm_includes + [
    '-DSTICKY_VERSION="@0@"'.format(meson.project_version()),
    '-DNDEBUG',
    '-fno-lto', # it is one unit already
    '-Wno-missing-field-initializers',
    has_rtti ? '-frtti' : '-fno-rtti',
    '-fno-exceptions',
  ],
  include_directories: library_includes,
  gnu_symbol_visibility: 'inlineshidden',
  override_options: ['unity=on', 'unity_size=20', 'optimization=1', 'debug=false'],
  install: true,
  install_dir: get_option('libdir') / 'stickymalloc',
)

driver_args = ['-fno-lto', '-DSTICKY_LLVM_BINDIR="@0@"'.format(llvm_bindir)]
foreach folder : ['libdir', 'includedir']
  from_bin = run_command(
    'realpath', '-ms', '--relative-to', get_option('prefix') / get_option('bindir'),
    get_option('prefix') / get_option(folder),
    check: true,
  ).stdout().strip()
  driver_args += '-DSTICKY_@0@="@1@"'.format(folder.to_upper(), from_bin)
endforeach

executable(
  'sticky-cc',
  'driver/command_line.cpp',
  'driver/main.cpp',
  cpp_args: driver_args,
  include_directories: library_includes,
  override_options: ['optimization=1', 'debug=false'],
  install: true,
)
install_man('sticky-cc.1')
foreach name : ['sticky-c++', 'sticky-llvm-ar', 'sticky-llvm-ranlib']
  install_symlink(name, pointing_to: 'sticky-cc', install_dir: get_option('bindir'))
  install_symlink(name + '.1', pointing_to: 'sticky-cc.1', install_dir: get_option('mandir') / 'man1')
endforeach
