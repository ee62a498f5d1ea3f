core_sources += files(
  'advice.cpp',
  'allocate.cpp',
  'base_heap.cpp',
  'fork.cpp',
  'mode.cpp',
  'release.cpp',
  'startup.cpp',
  'stats.cpp',
)
subdir('signals')
subdir('compiled')
