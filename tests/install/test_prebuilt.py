"""What `make dist` and `cmake --install build` give."""

import json
import os
import select
import subprocess
import sys
import urllib.request

import pytest
from bare_machine import GOLDEN, ROOT

TYPED_PROGRAM = """
import numpy as np, flashmoon
x = np.zeros((1, 1, 1, 1), np.float32)
out, lse = flashmoon.attention(x, x, x, return_lse=True)
reveal_type(flashmoon.attention(out, x, x, causal=True))
flashmoon.attention(x, x, x, window_left="3")
"""


def test_the_wheel(machine):
    (wheel,) = ROOT.glob("build/dist/flashmoon-*manylinux*.whl")
    programs = machine.pip_install(wheel)
    (site,) = programs.parent.glob("lib/*/site-packages")
    assert {info.name.split("-")[0] for info in site.glob("*.dist-info")} == {"flashmoon", "numpy"}
    machine.check_self_contained(site / "flashmoon")
    machine.check_python(programs)
    machine.check_command(programs / "flashmoon")


def test_the_wheel_is_typed(machine):
    mypy = [sys.executable, "-m", "mypy", "--cache-dir", ROOT / "build" / "mypy"]
    report = machine.call(*mypy, "-c", TYPED_PROGRAM, PYTHONPATH=ROOT / "build" / "site").stdout
    assert ':5: note: Revealed type is "numpy.ndarray[' in report
    assert ":6: error: No overload variant" in report
    assert "Found 1 error" in report


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("an archive")
    archive = max(ROOT.glob("build/dist/flashmoon-*.tar.xz"), key=os.path.getmtime)
    subprocess.run(["cmake", "-E", "tar", "xf", archive], cwd=folder, check=True)
    (top,) = folder.iterdir()
    return top


def test_the_archive(machine, unpacked):
    machine.check_self_contained(unpacked)
    licences = {path.parent.name for path in unpacked.glob("share/doc/*/licenses/*/LICEN*")}
    assert licences >= {"flashmoon", "cli11", "libhwy", "openssl", "pcre2", "rust"}
    assert list(unpacked.glob("share/doc/*/licenses/crates/wgpu-core-*/LICENSE.MIT"))
    assert list(unpacked.glob("share/doc/*/licenses/crates/llguidance-*/LICENSE"))
    wgpus = [path.name for path in unpacked.glob("lib*/flashmoon/*wgpu*")]
    assert wgpus == ["libflashmoon_wgpu.so"]
    (machine.folder / "link").symlink_to(unpacked / "bin" / "flashmoon")
    machine.check_command(machine.folder / "link")


def test_the_archive_trusts_the_systems_certificates(machine, unpacked):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        urllib.request.urlopen(f"https://huggingface.co/{model}/resolve/main/config.json").close()
    except OSError as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    unset = dict.fromkeys(["CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"], "")
    command = [unpacked / "bin" / "flashmoon", "tokenize", "--model", model, "Hello"]
    assert json.loads(machine.run(*command, HF_HOME=machine.folder, **unset)) == [19556]


def test_the_archive_knows_the_systems_terminals(machine, unpacked):
    command = [unpacked / "bin" / "flashmoon", "chat", "--model", GOLDEN / "qwen3", "--device=cpu"]
    keyboard, terminal = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(command, env=machine.variables | {"TERM": "xterm"}, **streams) as chat:
        screen = b""
        while b"> " not in screen and chat.poll() is None:
            if select.select([keyboard], [], [], 1)[0]:
                screen += os.read(keyboard, 1024)
        chat.kill()
    os.close(keyboard)
    os.close(terminal)
    assert b"> " in screen and b"Cannot read termcap" not in screen


def test_find_package(machine):
    """Clang built the libraries, and the system's compiler builds the project."""
    project = machine.write_project("find_package")
    install = ["cmake", "--install", ROOT / "build", "--prefix", machine.folder / "prefix"]
    subprocess.run(install, check=True)
    prefix = machine.move(machine.folder / "prefix")
    out = machine.build(project, f"-DCMAKE_PREFIX_PATH={prefix}")
    machine.check_project(out)
    assert (out / "version.txt").read_text() == machine.run(prefix / "bin/flashmoon", "--version")
    # Only this copy of the C++ library is meant to displace the system's.
    (cxx_library,) = prefix.glob("lib*/flashmoon/c++/libstdc++.so.6")
    cxx_library.unlink()
    machine.check_self_contained(prefix)
