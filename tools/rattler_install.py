"""rattler_install.py PREFIX SPEC...: installs from conda-forge on a machine without conda.

Unless py-rattler can be imported, pip puts it beside the prefix. As for conda, CONDA_SUBDIR names
another platform.
"""

from __future__ import annotations

import asyncio
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

RATTLER = "py-rattler==0.30.0"


def provide_rattler(site: Path) -> None:
    sys.path.insert(0, str(site))
    if not importlib.util.find_spec("rattler"):
        pip = [sys.executable, "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, "--target", str(site), RATTLER], check=True)
        importlib.invalidate_caches()


async def install(prefix: Path, specs: list[str]) -> None:
    import rattler

    host = rattler.VirtualPackage.detect()
    platform = rattler.Platform(os.environ.get("CONDA_SUBDIR", str(rattler.Platform.current())))
    records = await rattler.solve(
        ["conda-forge"], specs, platforms=[platform, "noarch"], virtual_packages=host
    )
    await rattler.install(records, prefix, platform=platform, show_progress=sys.stderr.isatty())


def main() -> None:
    prefix = Path(sys.argv[1])
    provide_rattler(prefix.parent / "rattler")
    asyncio.run(install(prefix, sys.argv[2:]))
    # Its threads can still be calling into Python, and crash if the interpreter shuts down.
    os._exit(0)


if __name__ == "__main__":
    main()
