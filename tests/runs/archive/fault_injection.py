"""Runs a command repeatedly on fresh copies of a job directory, injecting a fault one step later each time.

python fault_injection.py kill|full DIRECTORY ARGUMENTS...

In the arguments, {} is the copy. A step is any operation that modifies the file system.
Each run is a separate process, forked to avoid repeating the imports.
"""

import errno
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import leastwise.runs.jobs.build  # noqa: F401
from leastwise.cli import main

MAX_STEPS = 150  # Bounds the loop if the command fails for another reason.
ALLOCATING_EVENTS = ("open", "os.mkdir", "os.symlink", "os.rename")


def run_with_fault(step, fault, directory, flags):
    """Run the command `flags`, and inject `fault` from write number `step` in `directory` onwards."""
    steps = itertools.count()

    def inject_fault(event, arguments):
        if event not in (*ALLOCATING_EVENTS, "os.remove", "os.rmdir") or (
            fault == "full" and event not in ALLOCATING_EVENTS
        ):
            return
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        if any(str(directory) in str(argument) for argument in arguments) and next(steps) >= step:
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(inject_fault)
    sys.argv = ["leastwise", *(flag.format(directory) for flag in flags)]
    main()


if __name__ == "__main__":
    fault, original, *flags = sys.argv[1:]
    for step in range(MAX_STEPS):
        directory = shutil.copytree(original, Path(f"{original}-{step:03}"), symlinks=True)
        if not (child_pid := os.fork()):
            run_with_fault(step, fault, directory, flags)
        code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
        (directory / "exit").write_text(str(code))
        if code == 0:
            break
