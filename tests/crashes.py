"""Run a command again and again, each time with a fault at its next change to the disk, and then let it finish.

Arguments: the fault, a folder, and the command without --out. Each attempt is a fork, so that imports are paid once.
"""

import errno
import gc
import os
import signal
import sys
from itertools import count
from pathlib import Path

from cdrec.cli.main import main
from cdrec.graph.backend import use_threads
from cdrec.training import checkpoints

MET_NO_FAULT = 77


def attempt(out, fault=None, at=0):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    changes = 0

    def strike(event, arguments):
        nonlocal changes
        needs_room = event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if needs_room and "__pycache__" in str(arguments[0]):
            return
        if needs_room or (event in ("os.rename", "os.remove", "os.rmdir") and fault != "full"):
            changes += 1
            if fault == "full" and changes >= at:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if changes == at:
                os.kill(os.getpid(), signal.SIGKILL if fault == "kill" else signal.SIGINT)

    sys.addaudithook(strike)
    try:
        main([*sys.argv[3:], "--out", str(out)])
    except SystemExit as end:
        os._exit(MET_NO_FAULT if changes < at else end.code)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(2)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    checkpoints._LEAST_SECONDS_APART = checkpoints._WORK_FOR_A_SAVE = 0
    use_threads(1)
    os.fsync = lambda descriptor: None  # what a killed process wrote is kept without it
    main([*sys.argv[3:], "--out", f"{sys.argv[2]}/warm-up"], standalone_mode=False)  # for its late imports and caches
    gc.freeze()  # or each fork would copy every page, to collect garbage
    for number in count(1):
        out = Path(sys.argv[2]) / str(number)
        if attempt(out, sys.argv[1], number) == MET_NO_FAULT:
            break
        attempt(out)
