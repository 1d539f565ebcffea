"""Installs from the checkout's last commit, with the system's compiler. Each takes minutes."""

import shutil

from bare_machine import ROOT


def test_pip_install_from_git(machine):
    machine.need("c++", "git")
    scratch = machine.folder / "scratch"
    scratch.mkdir()
    machine.variables["TMPDIR"] = scratch
    programs = machine.pip_install("--no-cache-dir", f"git+{ROOT.as_uri()}")
    (package,) = programs.parent.glob("lib/*/site-packages/flashmoon")
    machine.check_self_contained(package, scratch)
    machine.check_python(programs)
    machine.check_command(programs / "flashmoon")


def test_fetch_content(machine):
    out = machine.build(machine.write_project("FetchContent"))
    machine.check_project(out)
    built = {path.name for path in (out / "_deps" / "flashmoon-build").iterdir()}
    assert "src" in built and built.isdisjoint({"bin", "cli", "examples", "python", "tests"})


def test_plain_cmake_and_find_package(machine):
    project = machine.write_project("find_package")
    source = machine.folder / "source"
    machine.run("git", "clone", ROOT.as_uri(), source)
    build = machine.build(source)
    machine.run("cmake", "--install", build, "--prefix", "bundled")

    # The same libraries, now as if they were the user's own.
    libraries = build / "fetched" / "conda"
    own = [f"-DCMAKE_PREFIX_PATH={libraries}", f"-DCMAKE_INSTALL_RPATH={libraries}/lib"]
    machine.build(source, "-DFLASHMOON_FETCH=OFF", *own)
    machine.run("cmake", "--install", build, "--prefix", "unbundled")
    unbundled = machine.move(machine.folder / "unbundled")
    assert not list(unbundled.glob("lib*/flashmoon"))
    out = machine.build(project, f"-DCMAKE_PREFIX_PATH={unbundled};{libraries}")
    machine.check_project(out)
    for folder in (source, build, out):
        shutil.rmtree(folder)

    with_highway = f"-DCMAKE_PREFIX_PATH={unbundled};{machine.fetch_highway()}"
    assert machine.run(machine.build(project, with_highway, "-DCPU_ONLY=ON") / "app") == "2.5 3\n"
    refusal = machine.call("cmake", project, "-B", out, "-DCPU_ONLY=OFF").stderr
    assert "flashmoon::gpu needs WgpuNative" in refusal
    shutil.rmtree(out)

    bundled = machine.move(machine.folder / "bundled")
    machine.check_self_contained(bundled, source)
    machine.check_project(machine.build(project, f"-DCMAKE_PREFIX_PATH={bundled}"))
    machine.check_command(bundled / "bin" / "flashmoon")
