"""The `trimtab` command."""

import os
import signal
import sys

from . import _native, _session


def main() -> int:
    # Python's handler would wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.set_worker_command(_session.worker_command(), [])
    _session.name_node_program()
    # A link of that name makes this `trimtab hadoop`.
    name = "hadoop" if os.path.basename(sys.argv[0]) == "hadoop" else "trimtab"
    return _native.command_line([name, *sys.argv[1:]], sys.executable)


if __name__ == "__main__":
    sys.exit(main())
