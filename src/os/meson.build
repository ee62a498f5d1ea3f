core_sources += files(
  'guard.cpp',
  'libc.cpp',
  'libc_@0@.cpp'.format(libc),
  'lock.cpp',
  'memory.cpp',
  'process.cpp',
  'random.cpp',
  'sealed.cpp',
  'syslog.cpp',
  'text.cpp',
)
if libc == 'glibc'
  core_sources += files('libc_glibc_claim.cpp', 'libc_glibc_symbols.cpp')
else
  core_sources += files('libc_dlsym.cpp')
endif
