"""What launcher.c runs. The command's own arguments follow those that it adds."""

import signal
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

from stickymalloc import launch, reader
from stickymalloc.main import main

libdir, version = Path(sys.argv[1]).resolve(), sys.argv[2]
launch.plan_descriptor, *ignored = map(int, sys.argv[3].split(","))
launch.launcher = sys.argv[4]
del sys.argv[1:5]
reader.program = libdir / "stickymalloc/reader"
for number, is_ignored in zip((signal.SIGPIPE, signal.SIGXFSZ), ignored, strict=True):
    launch.callers_actions[number] = signal.SIG_IGN if is_ignored else signal.SIG_DFL
# A child's status is lost while SIGCHLD is ignored.
if signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN:
    launch.callers_actions[signal.SIGCHLD] = signal.SIG_IGN
sys.exit(main(version, libdir / "libstickymalloc.so"))
