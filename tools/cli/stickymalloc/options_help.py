"""The library's options, for --help. A test compares this, the man page and the docs."""

OPTIONS_HELP = """\
the library's options, with their defaults:
  mode=auto             auto, redzone, mte, alias, targeted or off
  hardening=default     strict trades speed and memory for every further defence
  libc_checks=1         check memcpy and its kin
  allocator_mismatch=0  stop when new, new[] and malloc meet the wrong release
  exit_check=0          check every guard and freed slot at exit
  sample=100000         put one allocation in so many on guard pages; 0 is never
  sample_side=mixed     rear or front: the guard page that a sample lies against
  sweep=0               reuse no freed memory while a pointer to it exists
  policy=FILE           a file of allocation sites to isolate
  compiled=auto         bounds or tags, for compiled checks that are loaded later
  huge_pages=1          0 keeps the heap off transparent huge pages
  watch_registers=1     let small watches use the debug registers of x86-64
  mte_check=cpu         sync or async tag checks, or the CPU's preference
  neighbours=N          slots on each side that never share an object's tag
  isolated_tags=N       tags kept for isolated objects
  on_error=abort        log reports once for each place, and goes on
  report_to=stderr      stderr, syslog or dir, or several with commas between
  report_dir=FOLDER     also save each report there, as JSON
  track=0               record where each object was allocated and freed
  leaks=0               report unreachable objects at exit; implies track
  profile=FOLDER        write sampled heap profiles there
  symbolize=0           add functions, files and lines to reports
  exit_code=none        the exit status after a report
  crash_handlers=0      run the program's crash handler after a fatal report
  stats=0               print counters at exit
  verbose=0             print the mode in force at start
  triage=off            set by `stickymalloc triage`
"""
