# Android has no Python. An app gets the library from a command that was built for the desktop.
if libc == 'bionic'
  subdir_done()
endif

python_dir = get_option('datadir') / 'stickymalloc' / 'python'
install_subdir('stickymalloc', install_dir: python_dir, exclude_directories: ['__pycache__', 'commands/__pycache__'])
install_data('start.py', install_dir: python_dir)
install_man('stickymalloc.1')

# The system's own interpreter comes first: a version manager's shim would change the environment
# that `run` hands on.
cli_python = find_program('/usr/bin/python3', 'python3', native: true)

launcher_args = [
  '-DSTICKY_PYTHON="@0@"'.format(cli_python.full_path()),
  '-DSTICKY_VERSION="@0@"'.format(meson.project_version()),
]
foreach name, path : {'START': python_dir / 'start.py', 'LIBDIR': get_option('libdir')}
  from_bin = run_command(
    'realpath', '-ms', '--relative-to', get_option('prefix') / get_option('bindir'),
    get_option('prefix') / path,
    check: true,
  ).stdout().strip()
  launcher_args += '-DSTICKY_@0@="@1@"'.format(name, from_bin)
endforeach
executable('stickymalloc', 'launcher.c', c_args: launcher_args, install: true)

executable(
  'reader',
  'reader.cpp',
  cpp_args: library_args,
  dependencies: [core_dep, cpp.find_library('dl', required: false)],
  link_language: 'c',
  install: true,
  install_dir: get_option('libdir') / 'stickymalloc',
)
