core_sources += files('faults.cpp', 'hiding.cpp', 'late_faults.cpp', 'wiped_pointer.cpp')
