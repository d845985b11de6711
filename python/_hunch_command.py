"""The `hunch` command of a wheel. It is outside the package, which takes longer to import than the program to start."""

import os
import signal
import sys


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the program would inherit that.
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("HUNCH_PYTHON", sys.executable)  # for `hunch train`
    program = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hunch", "hunch")
    os.execv(program, [program, *sys.argv[1:]])
