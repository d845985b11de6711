"""What cmake/modules.cmake makes a module and its program agree on."""

import shutil
import subprocess

from conftest import ROOT


def test_the_version_follows_the_interface_and_the_folder_is_the_same_everywhere(tmp_path):
    for folder in ("src", "include"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.cc"))
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.22)
        project(test VERSION 1.2 LANGUAGES NONE)
        set(HUNCH_ROOT ${{PROJECT_SOURCE_DIR}})
        include({ROOT}/cmake/modules.cmake)
        file(WRITE ${{PROJECT_BINARY_DIR}}/found "${{HUNCH_MODULE_VERSION}} ${{HUNCH_MODULE_FOLDER}}")""")

    def found_after_changing(header):
        with (tmp_path / header).open("a") as file:
            file.write("struct Added;\n")
        command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", "-GNinja", "-DCMAKE_INSTALL_LIBDIR=lib64"]
        subprocess.run(command, capture_output=True, check=True)
        return (tmp_path / "build/found").read_text()

    first = found_after_changing("src/engine/scheduler.h")
    assert first.startswith("1.2+") and first.endswith(" lib/hunch")
    assert found_after_changing("src/engine/scheduler.h") == first
    changed = map(found_after_changing, ["src/backends/registry.h", "src/graph/ops.h", "include/hunch/device.h"])
    assert len({first, *changed}) == 4
