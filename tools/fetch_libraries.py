"""Installs some [build], [rust] or [test] packages of packages.ini into a prefix, for plain CMake.

A name that is not listed for this platform is left out.
"""

import argparse
from pathlib import Path

from environment import install, read_packages, specs_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("names", nargs="+")
    arguments = parser.parse_args()
    pinned = specs_of(read_packages(), {"build", "rust", "test"})
    wanted = [spec for spec in pinned if spec.partition("==")[0] in arguments.names]

    # CMake asks at every configuration, and only the first should need the network.
    prefix = arguments.prefix.resolve()
    record = prefix / "fetched.txt"
    if not record.exists() or record.read_text().split() != wanted:
        print("Fetching from conda-forge:", *wanted, flush=True)
        install(prefix, wanted)
        record.write_text("\n".join(wanted))


if __name__ == "__main__":
    main()
