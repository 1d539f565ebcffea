"""The shell and CMake examples of the README and docs/building.md, as they are written there."""

import os
import re
import shutil
import signal
import subprocess
import urllib.request

from bare_machine import GOLDEN, ROOT, blocks_in

# The CPU library alone, for one instruction set and unoptimised, compiles in seconds.
SMALL = ["-DFLASHMOON_WEBGPU=OFF", "-DFLASHMOON_MODELS=OFF", "-DFLASHMOON_TOOLS=OFF"]
SMALL += ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_CXX_FLAGS=-DHWY_COMPILE_ONLY_STATIC"]


def in_checkout(command, **variables):
    options = {"cwd": ROOT, "env": os.environ | variables, "text": True, "errors": "replace"}
    return subprocess.check_output(command, shell=True, input="Hello\n", **options)


def served_by(command, path="", **variables):
    env = os.environ | variables | {"NO_COLOR": "1"}
    options = {"cwd": ROOT, "env": env, "start_new_session": True}
    with subprocess.Popen(command, shell=True, stdout=subprocess.PIPE, **options) as server:
        try:
            url = next(filter(None, (re.search(rb"http://\S+", line) for line in server.stdout)))
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return direct.open(url[0].decode() + path).read().decode()
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def test_the_readmes_commands():
    (block,) = blocks_in("README.md", "sh")
    commands = {line.split("#")[0].strip() for line in block.splitlines()}
    ci = set((ROOT / ".ci" / "run").read_text().splitlines())
    assert commands - ci == {"make run", "make chat", "make serve", "make web"}
    errors = re.findall(r"flash .* error against f64 (\S+)", in_checkout("make run"))
    assert len(errors) >= 2 and max(map(float, errors)) < 1e-5
    assert " tokens at " in in_checkout("make chat 2>&1", MODEL=str(GOLDEN / "qwen3"))
    models = served_by("make serve 2>&1", "/models", MODEL=str(GOLDEN / "qwen3"), SERVE="--port 0")
    assert '"id":"qwen3"' in models
    assert "<title>flashmoon" in served_by("make web")


def test_the_archives_commands(machine):
    (block,) = [block for block in blocks_in("docs/building.md", "sh") if "tar " in block]
    make, *rest = block.splitlines()
    in_checkout(make)
    (machine.folder / "build").symlink_to(ROOT / "build")
    assert "error against f64" in machine.run("sh", "-ec", "\n".join(rest))


def test_installing_with_cmake_and_find_package(machine):
    archive, install = blocks_in("docs/building.md", "sh")
    assert "tar " in archive
    project = machine.write_project("find_package")
    for folder in ("cmake", "include", "src"):
        shutil.copytree(ROOT / folder, machine.folder / folder)
    for file in ("CMakeLists.txt", "LICENSE"):
        shutil.copy(ROOT / file, machine.folder)
    highway, prefix = machine.fetch_highway(), machine.folder / "prefix"
    machine.run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={highway}", *SMALL)
    machine.run("sh", "-ec", install.replace("/somewhere", f"'{prefix}'"))
    out = machine.build(project, f"-DCMAKE_PREFIX_PATH={prefix};{highway}", "-DCPU_ONLY=ON")
    assert machine.run(out / "app") == "2.5 3\n"


def test_fetch_content_for_cpu_attention_needs_only_highway(machine):
    """From the working tree. test_from_source.py clones it."""
    options = [f"-DFETCHCONTENT_SOURCE_DIR_FLASHMOON={ROOT}", "-DCPU_ONLY=ON", *SMALL]
    project = machine.write_project("FetchContent")
    out = machine.build(project, f"-DCMAKE_PREFIX_PATH={machine.fetch_highway()}", *options)
    assert machine.run(out / "app") == "2.5 3\n"
    assert not list(out.glob("_deps/flashmoon-build/fetched"))
    layers = {path.stem.removeprefix("libflashmoon_") for path in out.rglob("libflashmoon_*.a")}
    assert layers == {"attention", "core", "cpu", "os"}
