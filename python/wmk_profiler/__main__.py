"""`python -m wmk_profiler`: the command, for when pip's folder of scripts is not on the PATH."""

import os
import signal
import subprocess
import sys

from ._process import executable

command = [str(executable()), *sys.argv[1:]]
if sys.platform == "win32":
    # Windows can't replace a process. Ctrl-C reaches wmk too, which cleans up and exits.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command))
os.execv(command[0], command)
