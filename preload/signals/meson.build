preload_sources += files('signals.cpp')
exported_symbols += [
  '__sigaction',
  '__sysv_signal',
  'bsd_signal',
  'sigaction',
  'sigignore',
  'signal',
  'sigset',
  'ssignal',
  'sysv_signal',
]
if libc == 'bionic'
  exported_symbols += ['sigaction64']
endif
if host_machine.cpu_family() == 'aarch64'
  exported_symbols += ['pthread_sigmask', 'sigprocmask']
endif
