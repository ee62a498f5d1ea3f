project(
  'stickymalloc',
  'c', 'cpp',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: [
    'buildtype=debugoptimized',
    'c_std=gnu11',
    'cpp_std=c++20',
    'build.cpp_std=c++20',
    'warning_level=2',
  ],
)

cpp = meson.get_compiler('cpp')
libc = get_option('libc')
if libc == 'auto'
  libc = host_machine.system() == 'android' ? 'bionic' : 'glibc'
endif

subdir('include')
subdir('src')
subdir('preload')
subdir('tools')
if get_option('tests')
  subdir('tests')
endif
if get_option('benchmarks')
  subdir('benchmarks')
endif
