"""The bundler and the notices of the packages, on tiny libraries."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from bundle import UBUNTU_22_04, Bundle, BundleError, read_elf
from notices import Conda, Debian, notices, works_of


def compiled(target, code, *flags):
    target.parent.mkdir(exist_ok=True)
    shared = ["-shared", "-fPIC", f"-Wl,-soname,{target.name}"] if ".so" in target.name else []
    subprocess.run(["gcc", "-xc", "-", "-xnone", *shared, *flags, "-o", target], input=code, text=True, check=True)
    return target


@pytest.fixture
def program(tmp_path):
    """It exits with 42 through two libraries, or with what the library that its argument names returns."""
    inner = compiled(tmp_path / "built/libzstd.so.1", "int inner() { return 40; }")
    outer = compiled(tmp_path / "built/libouter.so.2", "int inner(); int outer() { return inner() + 2; }", inner)
    code = """#include <dlfcn.h>
        int outer();
        int main(int count, char** words) {
          return count > 1 ? ((int (*)())dlsym(dlopen(words[1], RTLD_NOW), "drive"))() : outer();
        }"""
    return compiled(tmp_path / "built/program", code, outer, f"-Wl,-rpath,{outer.parent}")


def bundled(program, **options):
    tree = program.parents[1] / "tree"
    Bundle(tree / "libs", [program.parent], **options).add(program, tree / "bin/program")
    return tree


def test_a_bundle_runs_after_it_moves_and_the_originals_are_gone(program, tmp_path):
    tree = bundled(program).rename(tmp_path / "moved")
    shutil.rmtree(program.parent)
    assert subprocess.run([tree / "bin/program"]).returncode == 42
    assert sorted(file.name.split("-hunch")[0] for file in tree.glob("libs/*-hunch*")) == ["libouter", "libzstd"]
    assert read_elf(tree / "bin/program").runpath == "$ORIGIN/../libs"
    assert bytes(program.parent) not in (tree / "bin/program").read_bytes()


def test_a_driver_gets_its_own_copy_of_a_bundled_library(program, tmp_path):
    own = compiled(tmp_path / "system/libzstd.so.1", "int inner() { return 7; }")
    code = "int inner(); int drive() { return inner(); }"
    driver = compiled(tmp_path / "system/driver.so", code, own, f"-Wl,-rpath,{own.parent}")
    assert subprocess.run([bundled(program) / "bin/program", driver]).returncode == 7


def test_a_chosen_library_takes_the_place_of_the_usual_one(program, tmp_path):
    other = compiled(tmp_path / "other/stand-in.so", "int outer() { return 5; }")
    tree = bundled(program, chosen={"libouter.so.2": other})
    assert subprocess.run([tree / "bin/program"]).returncode == 5
    assert len(list(tree.glob("libs/*"))) == 1


def test_a_missing_library_is_named(program):
    (program.parent / "libzstd.so.1").unlink()
    with pytest.raises(BundleError, match="libouter.so.2 needs libzstd.so.1"):
        bundled(program)


def test_a_symbol_that_is_too_new_is_refused(program):
    with pytest.raises(BundleError, match=r"needs GLIBC_2\.\d+.* at most GLIBC_2\.1\. This system is too new"):
        bundled(program, limits={"GLIBC": (2, 1)})


@pytest.mark.parametrize("other", ["", "newer();"])
def test_only_a_newer_way_to_terminate_is_backdated(tmp_path, other):
    (tmp_path / "versions").write_text("GLIBCXX_3.4 { _Z*; }; CXXABI_1.3.15 { __cxa_call_terminate; newer; };")
    names = ("_ZSt18uncaught_exceptionv", "__cxa_call_terminate", "newer")
    declared = "".join(f"void {name}();" for name in names)
    script = f"-Wl,--version-script={tmp_path}/versions"
    runtime = compiled(tmp_path / "built/libstdc++.so.6", declared.replace(";", "{}"), script)
    code = f"{declared} int main() {{ {names[0]}(); {other} {names[1]}(); }}"
    program = compiled(tmp_path / "built/program", code, runtime)
    if other:
        with pytest.raises(BundleError, match="needs CXXABI_1.3.15"):
            bundled(program, limits=UBUNTU_22_04 | {"GLIBC": (9,)})
        return
    copy = bundled(program, limits=UBUNTU_22_04 | {"GLIBC": (9,)}) / "bin/program"
    assert "CXXABI_1.3.15" not in read_elf(copy).versions
    assert b"terminate called" in subprocess.run([copy], capture_output=True, cwd=tmp_path).stderr


def test_a_file_without_a_licence_is_refused(tmp_path):
    unpacked, library = tmp_path / "cache/info", tmp_path / "lib/libx.so"
    for folder in (unpacked / "licenses", tmp_path / "conda-meta"):
        folder.mkdir(parents=True)
    record = {"name": "x", "version": "1.2", "files": ["lib/libx.so"], "extracted_package_dir": str(unpacked.parent)}
    (tmp_path / "conda-meta/x.json").write_text(json.dumps(record))
    (unpacked / "about.json").write_text(json.dumps({"dev_url": "home", "extra": {"remote_url": "r", "sha": "s"}}))
    for file in (library, tmp_path / "lib/unknown.so"):
        with pytest.raises(BundleError, match=f"{file.name} would go into the package, but no licence"):
            works_of([file], [Conda(tmp_path)])
    (unpacked / "licenses/LICENSE").write_text("Do as you like.")
    text = notices(works_of([library], [Conda(tmp_path)]))
    assert "x 1.2\n  Source: home" in text and "Do as you like." in text


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs Debian's records")
def test_a_debian_notice_has_the_licence_that_it_points_to():
    text = notices(works_of([Path("/usr/include/openssl/ssl.h")], [Debian()]))
    assert "the source package openssl, version 3" in text and "Debian's snapshot archive" in text
    assert "apt-get source openssl=" in text and "TERMS AND CONDITIONS FOR USE, REPRODUCTION" in text
