preload_sources += files(
  'bounds.cpp',
  'buffers.cpp',
  'descriptors.cpp',
  'format_arguments.cpp',
  'formatting.cpp',
  'libc_calls.cpp',
  'memory.cpp',
  'output.cpp',
  'readers.cpp',
  'scanning.cpp',
  'scratch.cpp',
  'streams.cpp',
  'strings.cpp',
)

# Whatever these files define under one of libc's names. All else in them is hidden or mangled.
exported_symbols += ['[a-z]*', '__*_chk', '__isoc*', '__getdeli[m]', '__memcmpe[q]']
exported_symbols += ['__xpg_*']
