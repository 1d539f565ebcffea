"""The `flashmoon` command: Python gives its place to the program that the package carries."""

import os
import signal
import sys
from pathlib import Path

from . import _native


def main() -> None:
    program = Path(_native.__file__).parent / "bin" / "flashmoon"
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["flashmoon", *sys.argv[1:]])


if __name__ == "__main__":
    main()
