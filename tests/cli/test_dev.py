"""What ./dev asks of each package manager, with stand-ins that only take notes."""

import shutil
import subprocess

import pytest
from conftest import ROOT


@pytest.fixture
def asked(tmp_path):
    def run(programs, system=""):
        for name in ("bash", "dirname", "grep", "env"):
            (tmp_path / name).symlink_to(shutil.which(name))
        for name, body in programs.items():
            (tmp_path / name).write_text(f"#!{shutil.which('bash')}\n{body}\n")
            (tmp_path / name).chmod(0o755)
        (tmp_path / "os-release").write_text(system)
        env = {"PATH": str(tmp_path), "OS_RELEASE": str(tmp_path / "os-release")}
        result = subprocess.run([ROOT / "dev", "deps", "--all"], env=env, capture_output=True, text=True, check=True)
        return result.stderr

    return run


@pytest.mark.parametrize(
    ("system", "has_chromium"), [("ID=debian", True), ("ID=ubuntu", False), ('ID=pop\nID_LIKE="ubuntu debian"', False)]
)
def test_apt_installs_what_is_missing(asked, system, has_chromium):
    programs = {
        "apt-get": 'echo "$@"',
        "sudo": '"$@"',
        "dpkg-query": '[[ $4 == cmake ]] && echo "install ok installed"',
    }
    words = asked(programs, system).split()
    assert ("libgrpc++-dev" in words, "cmake" in words, "chromium" in words) == (True, False, has_chromium)


def test_homebrew_gets_its_own_names(asked):
    words = set(asked({"brew": 'case $1 in list) echo cmake; echo python@3.13 ;; *) echo "$@" ;; esac'}).split())
    assert {"grpc", "cli11", "ninja", "googletest", "cpp-httplib"} <= words
    assert {"libpng", "jpeg-turbo", "webp", "giflib", "libedit"} <= set(words)
    assert not [word for word in words if word in ("cmake", "python", "g++") or word.endswith("-dev")]


def test_another_system_is_told_what_to_install(asked):
    assert "install the equivalents of: g++ cmake" in asked({})
