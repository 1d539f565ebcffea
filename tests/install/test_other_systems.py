"""What the builds on macOS and Windows rest on, as far as Linux can show it."""

import os
import shutil
import subprocess
import sys

import pytest
from bare_machine import ROOT


def test_make_starts_even_a_simple_command_through_a_shell(tmp_path):
    """GNU make 3.81, which macOS has, would look for it in the PATH that make was started with."""
    spy = tmp_path / "sh"
    spy.write_text(f'#!/bin/sh\necho "through a shell: $2"\nexec {shutil.which("sh")} "$@"\n')
    spy.chmod(0o755)
    (tmp_path / "simple.mk").write_text("simple:\n\t@ninja --version\n")
    command = ["make", "-f", "Makefile", "-f", tmp_path / "simple.mk", "simple"]
    variables = os.environ | {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    output = subprocess.check_output(command, cwd=ROOT, env=variables, text=True)
    assert "through a shell: ninja --version" in output


@pytest.mark.parametrize(
    ("machine", "only_there"),
    [
        (("Windows", "AMD64"), set()),
        (("Darwin", "arm64"), {"libedit"}),
        (("Linux", "x86_64"), {"libedit", "libvulkan-loader", "patchelf"}),
    ],
)
def test_cmake_fetches_only_what_conda_forge_has(machine, only_there, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    import fetch_libraries

    monkeypatch.setattr("platform.system", lambda: machine[0])
    monkeypatch.setattr("platform.machine", lambda: machine[1])
    fetched = []
    monkeypatch.setattr(fetch_libraries, "install", lambda _, specs: fetched.extend(specs))
    names = ["libhwy", "gtest", "libedit", "libvulkan-loader", "patchelf"]
    monkeypatch.setattr(sys, "argv", ["fetch_libraries.py", str(tmp_path), *names])
    fetch_libraries.main()
    assert {spec.partition("==")[0] for spec in fetched} == {"libhwy", "gtest"} | only_there
