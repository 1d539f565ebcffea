"""Copies the licences of all that a crate depends on."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
from pathlib import Path


def copy_crate_licences(
    cargo: Path, crate: Path, folder: Path, platform: str = "host-tuple"
) -> None:
    flags = ["--format-version=1", "--locked", f"--filter-platform={platform}"]
    command = [str(cargo), "metadata", *flags]
    variables = os.environ | {"RUSTC": str(cargo.with_name("rustc"))}
    packages = json.loads(subprocess.check_output(command, cwd=crate, env=variables))["packages"]
    for package in filter(lambda package: package["source"], packages):
        name, version = package["name"], package["version"]
        copies = folder / f"{name}-{version}"
        copies.mkdir(parents=True, exist_ok=True)
        for file in Path(package["manifest_path"]).parent.iterdir():
            if file.is_file() and file.name.upper().startswith(("LICEN", "COPYRIGHT", "NOTICE")):
                shutil.copy(file, copies)
        (copies / "ORIGIN").write_text(f"The crate {name} {version} ({package['license']}).\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cargo", type=Path)
    parser.add_argument("crate", type=Path)
    parser.add_argument("folder", type=Path, help="receives them")
    parser.add_argument("platform", help="the one that it was built for")
    copy_crate_licences(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
