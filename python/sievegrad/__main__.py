"""The `sievegrad` command."""

import os
import signal
import sys

from sievegrad import _core


def main() -> int:
    """Runs the C++ command on this process's arguments, and returns its exit status."""
    # Python's own handler would only note Ctrl-C until the command returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core._run_command([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
