"""tidy.py BUILD PATTERN [FLAG...]: clang-tidy on the sources of a built tree that match PATTERN.

A source that has passed is left alone until its object file or .clang-tidy changes; Ninja has
already worked out whether any header did. FLAGs replace the build's own, for a compiler that
clang-tidy does not understand.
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
    stamp = built.with_suffix(".tidy")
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


def main() -> None:
    build, pattern, *flags = sys.argv[1:]
    options = ["--", *flags] if flags else ["-p", build]
    objects = {
        entry["file"]: Path(entry["directory"], entry["output"])
        for entry in json.loads(Path(build, "compile_commands.json").read_text())
        if re.fullmatch(pattern, os.path.relpath(entry["file"], ROOT))
    }
    if not objects:
        sys.exit(f"No source in {build} matches {pattern}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda file: passes(file, objects[file], options), objects))
    print(f"clang-tidy: {sum(results)} of {len(results)} sources pass")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
