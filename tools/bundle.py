"""Makes an installation on Linux independent of the conda prefix that it was built against.

Copies the libraries that it needs from there, with their licences. Each copy gets a name of its
own, so that it never stands in for another program's library, nor that one for it.
"""

from __future__ import annotations

import argparse
import fnmatch
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from crate_licences import copy_crate_licences

# Every Linux has these, and GPU drivers need the system's own.
LEFT_TO_THE_SYSTEM = {"libstdc++.so.6", "libgcc_s.so.1"}
# wgpu opens the Vulkan loader by this name, which it must therefore keep.
OPENED_AT_RUN_TIME = dict.fromkeys(["libwgpu_native.so", "libflashmoon_wgpu.so"], "libvulkan.so.1")
# Packages whose code is compiled into flashmoon's own files.
COMPILED_IN = {"cli11", "cpp-httplib", "nlohmann_json", "rust", "webgpu-headers"}


def bundled_name(library: str) -> str:
    """libhwy.so.1 becomes libflashmoon-hwy.so, as flashmoon_link_dependency expects."""
    if library in OPENED_AT_RUN_TIME.values():
        return library
    return re.sub(r"lib(.*?)\.so.*", r"libflashmoon-\1.so", library)


def with_paths(binary: bytes, old: bytes, new: bytes) -> bytes:
    """Changes paths that conda wrote, each followed by enough zeros for a prefix of 255 bytes."""

    def replace(string: re.Match[bytes]) -> bytes:
        return string[0].rstrip(b"\0").replace(old, new).ljust(len(string[0]), b"\0")

    return re.sub(re.escape(old) + rb"[^\0]*\0+", replace, binary)


def relocated(library: str, conda: Path) -> bytes:
    """The library, looking for its data and plug-ins in the system's folders.

    Otherwise OpenSSL and Vulkan would load code from a folder that anyone may be able to create.
    """
    binary, prefix = (conda / "lib" / library).read_bytes(), os.fsencode(conda)
    if library.startswith("libtinfo."):
        folders = b"/etc/terminfo:/lib/terminfo:/usr/share/terminfo"
        binary = with_paths(binary, prefix + b"/share/terminfo", folders)
        # conda files xterm under 78/, and Linux under x/.
        binary = binary.replace(b"/%02x/%s\0", b"/%-1c/%s\0")
    return with_paths(binary, prefix, b"/usr")


@dataclass
class Bundle:
    conda: Path
    folder: Path
    copied: set[str]

    def patchelf(self, *arguments: str | Path) -> str:
        return subprocess.check_output([self.conda / "bin" / "patchelf", *arguments], text=True)

    def link(self, binary: Path, original_name: str) -> None:
        """Adds what the binary needs from conda, and has it look here and nowhere else."""
        if original_name in OPENED_AT_RUN_TIME:
            self.add(OPENED_AT_RUN_TIME[original_name])
        renames = []
        for library in self.patchelf("--print-needed", binary).split():
            if library not in LEFT_TO_THE_SYSTEM and (self.conda / "lib" / library).exists():
                self.add(library)
                renames += ["--replace-needed", library, bundled_name(library)]
        search_path = "$ORIGIN/" + os.path.relpath(self.folder, binary.parent)
        self.patchelf("--force-rpath", "--set-rpath", search_path, *renames, binary)

    def add(self, library: str) -> None:
        if library in self.copied:
            return
        self.copied.add(library)
        copy = self.folder / bundled_name(library)
        copy.unlink(missing_ok=True)  # A program may be running from an earlier installation.
        copy.write_bytes(relocated(library, self.conda))
        self.patchelf("--set-soname", copy.name, copy)
        self.link(copy, library)


def copy_licences(conda: Path, libraries: Iterable[str], folder: Path) -> None:
    files = {f"lib/{library}" for library in libraries}
    for record in (conda / "conda-meta").glob("*.json"):
        package = json.loads(record.read_bytes())
        name = package["name"]
        if name not in COMPILED_IN and files.isdisjoint(package["files"]):
            continue
        texts = Path(package["extracted_package_dir"], "info", "licenses")
        if not texts.is_dir():
            sys.exit(f"The licence of {name} is not in {texts}. Remove {conda} and build again.")
        shutil.copytree(texts, folder / name, dirs_exist_ok=True)
        # PCRE2's text there only points to this one.
        for file in fnmatch.filter(package["files"], "share/doc/*/LICENCE.md"):
            shutil.copy(conda / file, folder / name)
        origin = f"{name} {package['version']} ({package['license']}), as conda-forge builds it.\n"
        (folder / name / "ORIGIN").write_text(origin)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conda", type=Path)
    parser.add_argument("root", type=Path, help="the installation, which the other paths are below")
    parser.add_argument("--folder", required=True, help="receives the libraries")
    parser.add_argument("--licences", required=True, help="receives their licences")
    parser.add_argument("--programs", nargs="*", default=[], help="installed binaries")
    parser.add_argument("--libraries", nargs="*", default=[], help="more of conda's to copy")
    parser.add_argument("--crates", nargs="*", default=[], type=Path, help="folders of linked ones")
    parser.add_argument("--cargo", type=Path, help="the program that built them")
    arguments = parser.parse_args()

    bundle = Bundle(arguments.conda.resolve(), arguments.root / arguments.folder, set())
    bundle.folder.mkdir(parents=True, exist_ok=True)
    for program in arguments.programs:
        bundle.link(arguments.root / program, Path(program).name)
    for library in arguments.libraries:
        bundle.add(library)
    licences = arguments.root / arguments.licences
    copy_licences(bundle.conda, bundle.copied, licences)
    for crate in arguments.crates:
        copy_crate_licences(arguments.cargo, crate, licences / "crates")


if __name__ == "__main__":
    main()
