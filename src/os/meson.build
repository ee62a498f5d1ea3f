core_sources += files(
  'guard.cpp',
  'libc.cpp',
  'libc_@0@.cpp'.format(libc),
  'libc_claim.cpp',
  'loaded_file.cpp',
  'lock.cpp',
  'memory.cpp',
  'other_threads.cpp',
  'other_malloc.cpp',
  'process.cpp',
  'random.cpp',
  'sealed.cpp',
  'symbol_table.cpp',
  'syslog.cpp',
  'text.cpp',
)
if libc == 'glibc'
  core_sources += files('libc_glibc_symbols.cpp')
else
  core_sources += files('libc_dlsym.cpp')
endif
