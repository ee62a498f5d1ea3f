core_sources += files(
  'advice.cpp',
  'allocate.cpp',
  'at_exit.cpp',
  'base_heap.cpp',
  'fork.cpp',
  'leaks.cpp',
  'mode.cpp',
  'profile.cpp',
  'profile_file.cpp',
  'release.cpp',
  'routes.cpp',
  'startup.cpp',
)
subdir('signals')
subdir('compiled')
