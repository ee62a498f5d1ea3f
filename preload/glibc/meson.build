if libc == 'glibc'
  preload_sources += files('moved_calls.cpp', 'popen.cpp', 'second_names.cpp')
  exported_symbols += [
    'popen',
    '__libc_malloc', '__libc_calloc', '__libc_realloc', '__libc_free', '__libc_memalign',
    '__libc_valloc', '__libc_pvalloc',
  ]
endif
