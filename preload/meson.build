# Each folder adds its files, and the names that they export.
preload_sources = files('api.cpp', 'cxx_runtime.cpp', 'fork.cpp', 'front.cpp', 'leaks.cpp')
preload_sources += files('malloc.cpp', 'new.cpp', 'next.cpp', 'pages.cpp', 'sandbox.cpp')
exported_symbols = [
  'sticky_version', 'sticky_mode', 'sticky_remaining',
  'malloc', 'free', 'calloc', 'realloc', 'reallocarray', 'posix_memalign', 'aligned_alloc',
  'memalign', 'valloc', 'pvalloc', 'malloc_usable_size', 'free_sized', 'free_aligned_sized', 'cfree',
  # operator new, new[], delete and delete[]
  '_Znwm*', '_Znam*', '_ZdlPv*', '_ZdaPv*',
  'fork', '_Fork', 'daemon', 'forkpty', '__register_atfork', 'prctl', 'syscall',
  'madvise', 'mlock', 'mlockall', 'mmap', 'mmap64', 'mprotect',
  '__lsan_ignore_object', '__lsan_disable', '__lsan_enable',
]
if libc != 'bionic'
  preload_sources += files('malloc_tuning.cpp')
  exported_symbols += ['mallopt', 'mallinfo', 'mallinfo2', 'malloc_stats', 'malloc_trim']
endif
preload_sources += files('malloc_info.cpp')
exported_symbols += ['malloc_info']
subdir('android')
subdir('glibc')
subdir('checked')
subdir('signals')
subdir('jemalloc')
subdir('isolate')
subdir('access')
subdir('compiled')

# The names carry no version, so that they stand in for every version of libc's.
version_script = configure_file(
  input: 'exports.map.in',
  output: 'exports.map',
  configuration: {'SYMBOLS': '; '.join(exported_symbols)},
)

# The one file that may catch an exception.
catch_library = static_library(
  'cxx_catch',
  'cxx_catch.cpp',
  cpp_args: library_args + '-fexceptions',
  kwargs: library_settings,
)

cold_sources = []
hot_sources = []
foreach source : preload_sources
  folder = fs.name(fs.parent(source))
  if folder in cold_code or folder / fs.stem(source) in cold_code
    cold_sources += source
  else
    hot_sources += source
  endif
endforeach
preload_library = static_library(
  'stickypreload',
  hot_sources,
  link_whole: [
    catch_library,
    static_library('cold_preload', cold_sources, cpp_args: cold_args, kwargs: library_settings),
  ],
  cpp_args: library_args,
  kwargs: library_settings,
)
seal_library = static_library('seal', 'seal.cpp', cpp_args: library_args, kwargs: library_settings)

library_link_args = [
  '-Wl,--version-script=' + (meson.current_build_dir() / 'exports.map'),
  '-Wl,-z,now,-z,relro,-z,nodelete',
  '-Wl,--eh-frame-hdr',  # for our unwinder; musl-gcc leaves it out
  '-Wl,--gc-sections',
]
# Small variables then share a page or two, and not each a page with some large, idle table.
library_link_args += meson.get_compiler('c').get_supported_link_arguments('-Wl,--sort-section=alignment')
# A call of one of our exports must reach the program's own, if it has one.
library_link_args += meson.get_compiler('c').get_supported_link_arguments('-Wl,-Bno-symbolic')
if host_machine.system() != 'android'
  # The library needs nothing from them, and where they lack the marks for CET or BTI, so would it.
  library_link_args += '-nostartfiles'
endif

stickymalloc_library = shared_library(
  'stickymalloc',
  link_whole: [preload_library, core_library, seal_library],  # the seal must come last
  link_language: 'c',
  link_args: library_link_args,
  link_depends: version_script,
  dependencies: [dependency('threads'), cpp.find_library('dl', required: false)],
  name_suffix: libc == 'bionic' ? 'so' : 'so.0',  # an APK holds only files that end in .so
  install: true,
)

# Meson's `soversion` would make this link too, but refuses to install it over the file of 0.1.0.
if libc != 'bionic'
  custom_target(
    output: 'libstickymalloc.so',
    command: ['cp', stickymalloc_library, '@OUTPUT@'],
    install: true,
    install_dir: get_option('libdir'),
  )
  meson.add_install_script(
    '../tools/package/link-library',
    get_option('prefix') / get_option('libdir'),
    install_tag: 'runtime',
  )
endif
