"""The `randhlo` command, as the wheel installs it."""

import os
import signal
import sys

from randhlo import _native


def main() -> int:
    # Python would hold a Ctrl-C back until the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The command looks for jaxlib in `python3`, and this environment need not be active.
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    os.environ["PATH"] = os.pathsep.join(folders)
    return _native.command([sys.executable, "-P", "-m", "randhlo"], ["randhlo", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
