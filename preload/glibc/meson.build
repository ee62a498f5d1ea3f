if libc == 'glibc'
  preload_sources += files('lookups.cpp', 'moved_calls.cpp', 'popen.cpp', 'withdraw.cpp')
  exported_symbols += [
    'dlopen', 'dlmopen', 'dlsym', 'dlvsym', 'popen',
    '__libc_malloc', '__libc_calloc', '__libc_realloc', '__libc_free', '__libc_memalign',
    '__libc_valloc', '__libc_pvalloc',
  ]
endif
