# These follow a distribution's flags, and so undo those that the library cannot bear.
library_args = [
  '-includeos/unfortified.h',
  # It needs no C++ runtime.
  '-fno-exceptions',
  '-fno-rtti',
  '-fno-threadsafe-statics',
  # Link-time optimisation overlooks assembly, and treats malloc and memcpy as built in.
  '-fno-lto',
  # For the linker, which drops what is unused and lays small variables side by side.
  '-ffunction-sections',
  '-fdata-sections',
  '-fno-plt',
  '-fasynchronous-unwind-tables',
  '-fstack-protector-strong',
  '-DSTICKY_VERSION="@0@"'.format(meson.project_version()),
  '-DSTICKY_LIBC_' + libc.to_upper(),
] + cpp.get_supported_arguments(
  '-fstack-clash-protection',
  '-fno-tree-loop-distribute-patterns',
  '-Wno-missing-field-initializers',
)
if host_machine.cpu_family() == 'aarch64'
  # One object without landing pads, such as an older libgcc's atomics, would switch BTI off.
  library_args += ['-mbranch-protection=standard', '-mno-outline-atomics']
else
  library_args += '-fcf-protection=full'
endif
library_includes = [include_directories('.'), public_includes]

# Each folder includes only those before it, and adds its files to core_sources.
core_sources = []
subdir('os')
subdir('config')
subdir('report')
subdir('tag')
subdir('heap')
heap_sources = core_sources  # the layers so far, which stand alone
subdir('isolate')
subdir('access')
subdir('runtime')
core_sources += files('runtime/seal.cpp')  # this must be the last that is linked

core_library = static_library(
  'stickycore',
  core_sources,
  cpp_args: library_args,
  include_directories: library_includes,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)
# For tests of the parts. It holds no malloc, so such a program runs on libc's.
core_dep = declare_dependency(
  link_with: core_library,
  include_directories: library_includes,
  dependencies: dependency('threads'),
)
