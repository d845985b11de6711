"""Which ggml a package takes, and what it makes of a broken driver. Mesa's software driver stands in for a GPU."""

import json
import os
import shutil
import subprocess

import pytest
from conftest import HUNCH
from package import Build, add_gpu
from test_bundle import compiled

BUNDLED = "which comes with hunch"


@pytest.fixture(scope="module")
def build():
    if not (HUNCH.parent / "packaged/hunch-gpu.so").exists() or Build(HUNCH.parent).ggml is None:
        assert "CI" not in os.environ
        pytest.skip("the build does not use conda-forge's ggml")
    build = Build(HUNCH.parent)
    if not any((folder / "libvulkan.so.1").exists() for folder in build.search):
        pytest.skip("the Vulkan loader is not installed; ./dev deps --all does that")
    return build


@pytest.fixture(scope="module")
def packaged(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packaged")
    shutil.copy(HUNCH, folder)
    bundle = build.bundle(folder)
    bundle.limits = None
    add_gpu(build, bundle, folder)
    return folder


@pytest.fixture
def run(packaged):
    def run(*args, **variables):
        env = {"HUNCH_CACHE": os.environ["HUNCH_CACHE"], "VK_DRIVER_FILES": "/nonexistent"} | variables
        command = [packaged / "hunch", *map(str, args or ("info", "--devices"))]
        result = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", timeout=60)
        assert result.returncode == 0, result.stderr
        return result.stderr if args else result.stdout

    return run


@pytest.fixture
def driver(build):
    (manifest,) = build.ggml.glob("share/vulkan/icd.d/lvp_icd*.json")
    return {
        "VK_DRIVER_FILES": manifest,
        "GGML_VK_VISIBLE_DEVICES": "0",
        "LD_PRELOAD": build.ggml / "lib/libstdc++.so.6",
    }


@pytest.fixture
def own_module(packaged):
    yield packaged / "hunch-ggml.so"
    (packaged / "hunch-ggml.so").unlink()


@pytest.mark.parametrize("fault", ["missing", "damaged", "crashing"])
def test_a_broken_driver_leaves_the_cpu(run, tiny, tmp_path, fault):
    library, manifest = tmp_path / "driver.so", tmp_path / "driver.json"
    manifest.write_text(
        json.dumps({"file_format_version": "1.0.0", "ICD": {"library_path": str(library), "api_version": "1.3.0"}})
    )
    if fault == "damaged":
        library.write_text("damaged")
    if fault == "crashing":
        compiled(library, "__attribute__((constructor)) void crash() { __builtin_trap(); }")
    question = ("run", "-m", tiny, "-n", 2, "--cold", "hi")
    lines = run(*question, VK_DRIVER_FILES=manifest).splitlines()
    if fault == "crashing":
        lines.remove("Running on the CPU, since the Vulkan driver crashes as it starts")
    assert len(lines) == len(run(*question, "--device", "cpu").splitlines())


def test_the_bundled_ggml_finds_a_driver(run, driver):
    listed = run(**driver)
    assert "Vulkan0" in listed and BUNDLED in listed


def test_an_installed_ggml_that_fits_is_preferred_if_it_has_a_gpu(run, build, driver, tiny):
    log = run("run", "-m", tiny, "-n", 2, "--device", "ggml-cpu", "hi", GGML_ROOT=build.ggml, **driver)
    assert f", from {build.ggml}" in log and "runs all" in log
    listed = run(GGML_ROOT=build.ggml)
    assert f"Passing over the ggml in {build.ggml}, since it finds no GPU" in listed and BUNDLED in listed


def test_a_ggml_with_other_headers_is_never_loaded(run, build, tiny, tmp_path):
    compiled(tmp_path / "lib/libggml.so", "__attribute__((constructor)) void crash() { __builtin_trap(); }")
    (tmp_path / "include").mkdir()
    (tmp_path / "include/ggml.h").write_text((build.ggml / "include/ggml.h").read_text().replace("GGML_OP_DUP,", ""))
    log = run("run", "-m", tiny, "-n", 2, "hi", GGML_ROOT=tmp_path)
    assert f"Passing over the ggml in {tmp_path}, since its include/ggml.h is not that of" in log


def test_a_module_that_the_user_built_wins_unless_it_finds_no_gpu(run, build, driver, own_module, tmp_path):
    own_module.symlink_to(build.folder / "hunch-ggml.so")
    assert "through hunch-ggml.so" in run(**driver)
    # Hides Vulkan from every ggml but the bundled one.
    code = """#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        void* ggml_backend_vk_reg() {
          Dl_info caller;
          dladdr(__builtin_return_address(0), &caller);
          if (!strstr(caller.dli_fname, "-hunch")) return 0;
          return ((void* (*)())dlsym(dlopen(caller.dli_fname, RTLD_NOW), "ggml_backend_vk_reg"))();
        }"""
    driver["LD_PRELOAD"] = f"{driver['LD_PRELOAD']}:{compiled(tmp_path / 'hide.so', code)}"
    listed = run(**driver)
    assert "Passing over hunch-ggml.so, since it finds no GPU" in listed and "Vulkan0" in listed and BUNDLED in listed


def test_a_module_refuses_a_ggml_that_was_upgraded_under_it(run, tmp_path):
    upgraded = compiled(tmp_path / "upgraded.so", 'const char* ggml_version() { return "0.99.0"; }')
    assert "this process has loaded 0.99.0" in run(LD_PRELOAD=upgraded)


def test_a_damaged_module_does_not_hide_the_bundled_ggml(run, own_module):
    own_module.write_text("damaged")
    listed = run()
    assert "Passing over hunch-ggml.so, since the ggml module does not load" in listed and BUNDLED in listed
