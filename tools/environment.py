"""Installs a group of tools/packages.ini from conda-forge into a prefix under .env.

Uses micromamba, mamba or conda from PATH, and otherwise rattler_install.py.
"""

from __future__ import annotations

import argparse
import configparser
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENV = (ROOT / ".env").resolve()
STAMPS = ENV / "installed"
CONDA_PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-arm64",
    ("Windows", "AMD64"): "win-64",
}


def read_packages() -> configparser.ConfigParser:
    packages = configparser.ConfigParser()
    packages.read(ROOT / "tools" / "packages.ini")
    return packages


def specs_of(packages: configparser.ConfigParser, groups: set[str]) -> list[str]:
    machine = (platform.system(), platform.machine())
    if machine not in CONDA_PLATFORMS:
        sys.exit(f"No packages are listed for {' '.join(machine)}; build with plain CMake.")
    suffixes = [CONDA_PLATFORMS[machine], *([] if machine[0] == "Windows" else ["unix"])]
    sections = groups | {f"{group}.{suffix}" for group in groups for suffix in suffixes}
    return [
        f"{name}=={version}"
        for section in packages.sections()
        if section in sections
        for name, version in packages.items(section)
        if name not in ("prefix", "platform")
    ]


def prefix_of(packages: configparser.ConfigParser, group: str) -> Path:
    return ENV / packages.get(group, "prefix", fallback="conda")


def install_with_conda(program: str, prefix: Path, specs: list[str]) -> None:
    verb = "install" if (prefix / "conda-meta").is_dir() else "create"
    flags = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    subprocess.run([program, verb, *flags, "--prefix", str(prefix), *specs], check=True)


def install_with_rattler(prefix: Path, specs: list[str]) -> None:
    script = Path(__file__).with_name("rattler_install.py")
    subprocess.run([sys.executable, str(script), str(prefix), *specs], check=True)


def install(prefix: Path, specs: list[str], other_platform: str | None = None) -> None:
    if other_platform:
        os.environ["CONDA_SUBDIR"] = other_platform
    program = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    try:
        if program:
            install_with_conda(program, prefix, specs)
        else:
            install_with_rattler(prefix, specs)
    except subprocess.CalledProcessError as failure:
        sys.exit(f"Could not install the packages into {prefix}: {failure}")


def main() -> None:
    packages = read_packages()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=[s for s in packages.sections() if "." not in s])
    group = parser.parse_args().group

    # Each solve repeats the pins of the groups that are already in the prefix.
    STAMPS.mkdir(parents=True, exist_ok=True)
    prefix = prefix_of(packages, group)
    neighbours = {s.name for s in STAMPS.iterdir() if prefix_of(packages, s.name) == prefix}
    print(f"Installing the '{group}' packages into .env/{prefix.name}", flush=True)
    install(prefix, specs_of(packages, {group} | neighbours), packages[group].get("platform"))
    (STAMPS / group).touch()


if __name__ == "__main__":
    main()
