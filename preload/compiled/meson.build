preload_sources += files('check.cpp', 'frames.cpp', 'modules.cpp', 'thunks.cpp')
exported_symbols += [
  '__sticky_alloca',
  '__sticky_check',
  '__sticky_close',
  '__sticky_damaged',
  '__sticky_declare',
  '__sticky_free_slots',
  '__sticky_isolate',
  '__sticky_landed',
  '__sticky_measure',
  '__sticky_open',
  '__sticky_permit',
  '__sticky_refill',
  '__sticky_register',
  '__sticky_release',
  '__sticky_unregister',
]
