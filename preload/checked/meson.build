preload_sources += files(
  'bounds.cpp',
  'buffers.cpp',
  'descriptors.cpp',
  'dumps.cpp',
  'format_arguments.cpp',
  'formatting.cpp',
  'gate.cpp',
  'io_vectors.cpp',
  'memory.cpp',
  'output.cpp',
  'readers.cpp',
  'scanning.cpp',
  'scratch.cpp',
  'stand_ins.cpp',
  'streams.cpp',
  'strings.cpp',
)

# Whatever these files define under one of libc's names. All else in them is hidden or mangled.
exported_symbols += ['[a-z]*', '__*_chk', '__isoc*', '__getdeli[m]', '__memcmpe[q]']
exported_symbols += ['__xpg_*']
