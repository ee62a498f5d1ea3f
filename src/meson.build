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
  '-fasynchronous-unwind-tables',
  '-fstack-protector-strong',
  '-DSTICKY_VERSION="@0@"'.format(meson.project_version()),
  '-DSTICKY_LIBC_' + libc.to_upper(),
] + cpp.get_supported_arguments(
  '-fstack-clash-protection',
  '-fno-align-jumps',
  '-fno-tree-loop-distribute-patterns',
  '-Wno-missing-field-initializers',
)
if host_machine.cpu_family() == 'aarch64'
  # One object without landing pads, such as an older libgcc's atomics, would switch BTI off.
  library_args += ['-mbranch-protection=standard', '-mno-outline-atomics']
else
  library_args += '-fcf-protection=full'
endif
if get_option('tests')
  library_args += '-DSTICKY_ASSERTIONS'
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

# Code that runs once, seldom, or beside a system call is built for size, and so also lies apart
# from the rest. A name is that of a folder, or of a file in it without its ending.
cold_code = [
  'access/access', 'access/buffer_lock', 'access/debug_registers', 'access/decode_x86',
  'access/pattern_pages', 'access/permissions', 'access/tag_regions', 'access/trap_x86',
  'access/watch', 'checked/buffers', 'checked/descriptors', 'checked/dumps',
  'checked/format_arguments', 'checked/formatting', 'checked/io_vectors', 'checked/output',
  'checked/scanning', 'checked/scratch', 'checked/stand_ins', 'checked/streams', 'compiled/chunk', 'compiled/features', 'compiled/globals',
  'compiled/modules', 'config', 'glibc/withdraw', 'heap/diagnose', 'heap/fork', 'heap/inspect',
  'isolate/isolate', 'isolate/rules', 'isolate/symbols', 'isolate/targets', 'jemalloc/controls',
  'jemalloc/figures', 'jemalloc/mallctl', 'jemalloc/stats_print', 'large/pool', 'map/region',
  'os/guard', 'os/libc', 'os/libc_claim', 'os/libc_glibc', 'os/libc_glibc_symbols',
  'os/loaded_file', 'os/memory', 'os/other_malloc', 'os/other_threads', 'os/process',
  'os/symbol_table', 'os/syslog', 'os/text', 'pages/addresses', 'pages/backing', 'pages/plot',
  'pages/window', 'preload/cxx_runtime', 'preload/fork', 'preload/front', 'preload/next', 'preload/malloc_tuning', 'preload/pages',
  'preload/sandbox', 'report/attempt', 'report/census', 'report/details', 'report/emergency',
  'report/ending', 'report/escape', 'report/frame_rule', 'report/json_form', 'report/kernel_action',
  'report/report', 'report/report_dir', 'report/summary', 'report/symbolizer', 'report/text_form',
  'runtime/advice', 'runtime/at_exit', 'runtime/base_heap', 'runtime/fork', 'runtime/leaks',
  'runtime/mode', 'runtime/profile_file', 'runtime/routes', 'runtime/startup', 'signals',
  'slabs/damage', 'slabs/slab_pool', 'sweep/leaks', 'sweep/outside', 'sweep/sweep', 'tag/alias',
  'threads/reclaim',
]
cold_args = library_args + (get_option('optimization') in ['2', '3'] ? ['-Os'] : [])
library_settings = {
  'include_directories': library_includes,
  'gnu_symbol_visibility': 'inlineshidden',
  'pic': true,
}

fs = import('fs')
cold_sources = []
hot_sources = []
foreach source : core_sources
  folder = fs.name(fs.parent(source))
  if folder in cold_code or folder / fs.stem(source) in cold_code
    cold_sources += source
  else
    hot_sources += source
  endif
endforeach
core_library = static_library(
  'stickycore',
  hot_sources,
  link_whole: static_library('cold', cold_sources, cpp_args: cold_args, kwargs: library_settings),
  cpp_args: library_args,
  kwargs: library_settings,
)
# For tests of the parts. It holds no malloc, so such a program runs on libc's.
core_dep = declare_dependency(
  link_with: core_library,
  include_directories: library_includes,
  dependencies: dependency('threads'),
)
