subdir('cli')
subdir('plugin')
subdir('package')
install_data('gdb/sticky.py', install_dir: get_option('datadir') / 'stickymalloc' / 'gdb')
