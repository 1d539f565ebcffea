"""tidy.py BUILD PATTERN [FLAG...]: clang-tidy on the sources of a built tree that match PATTERN.

A source that has passed is left alone until its object file or .clang-tidy changes; Ninja has
already worked out whether any header did. Sources that the build joins are checked joined, unless
only some of them match. FLAGs replace the build's own, for a compiler that clang-tidy does not
understand.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def passes(source: str, built: Path, options: list[str]) -> bool:
    stamp = built.with_name(Path(source).name + ".tidy")
    changed = max(path.stat().st_mtime for path in (built, ROOT / ".clang-tidy"))
    if stamp.exists() and stamp.stat().st_mtime > changed:
        return True
    result = subprocess.run(
        ["clang-tidy", "--quiet", source, *options], capture_output=True, text=True
    )
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


def units_in(file: str, pattern: str) -> list[str]:
    """What to give clang-tidy for one file that the build compiles."""
    is_joined = Path(file).parent.name == "Unity"
    sources = re.findall(r'#include "(.*)"', Path(file).read_text()) if is_joined else [file]
    matching = [path for path in sources if re.fullmatch(pattern, os.path.relpath(path, ROOT))]
    return [file] if matching == sources else matching


def main() -> None:
    build, pattern, *flags = sys.argv[1:]
    options = ["--", *flags] if flags else ["-p", build]
    objects = {
        unit: Path(entry["directory"], entry["output"])
        for entry in json.loads(Path(build, "compile_commands.json").read_text())
        for unit in units_in(entry["file"], pattern)
    }
    if not objects:
        sys.exit(f"No source in {build} matches {pattern}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda file: passes(file, objects[file], options), objects))
    print(f"clang-tidy: {sum(results)} of {len(results)} files pass")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
