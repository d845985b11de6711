"""Which ggml a package takes, and what it makes of a broken driver. Mesa's software driver stands in for a GPU."""

import fcntl
import json
import os
import re
import shutil
import socket
import subprocess

import pytest
from conftest import HUNCH
from package import Build, add_gpu
from test_bundle import compiled

BUNDLED = "which comes with hunch"
TRAP = "__attribute__((constructor)) void crash() { __builtin_trap(); }"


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
    def run(*args, status=0, pass_fds=(), **variables):
        env = {"HUNCH_CACHE": os.environ["HUNCH_CACHE"], "VK_DRIVER_FILES": "/nonexistent"} | variables
        command = [packaged / "hunch", *map(str, args or ("info", "--devices"))]
        result = subprocess.run(
            command, env=env, capture_output=True, text=True, errors="replace", timeout=60, pass_fds=pass_fds
        )
        assert result.returncode == status, result.stderr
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


def manifest_for(library):
    driver = {"library_path": str(library), "api_version": "1.3.0"}
    library.with_suffix(".json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    return library.with_suffix(".json")


def gpu_files(folder, *, exist):
    """A library to preload, which answers the search for them."""
    return compiled(folder / f"files-{exist}.so", f"int glob() {{ return {0 if exist else 3}; }}", "-w")


@pytest.mark.parametrize("fault", ["missing", "damaged", "crashing"])
def test_a_broken_driver_leaves_the_cpu(run, tiny, tmp_path, fault):
    library = tmp_path / "driver.so"
    manifest = manifest_for(library)
    if fault == "damaged":
        library.write_text("damaged")
    if fault == "crashing":
        compiled(library, TRAP)
    question = ("run", "-m", tiny, "-n", 2, "--cold", "hi")
    lines = run(*question, VK_DRIVER_FILES=manifest, LD_PRELOAD=gpu_files(tmp_path, exist=True)).splitlines()
    if fault == "crashing":
        lines.remove("Running on the CPU, since the Vulkan driver crashes as it starts")
    assert len(lines) == len(run(*question, "--device", "cpu").splitlines())


def test_auto_loads_no_ggml_without_a_gpus_device_file(run, tiny, tmp_path):
    for exist in (True, False):
        log = run("run", "-m", tiny, "-n", 2, "hi", LD_DEBUG="files", LD_PRELOAD=gpu_files(tmp_path, exist=exist))
        assert ("libggml" in log, "libvulkan" in log) == (exist, exist)


def test_the_driver_is_tried_by_a_program_without_hunchs_descriptors(run, tmp_path):
    code = f"""#include <fcntl.h>
        #include <stdio.h>
        extern char* program_invocation_short_name;
        __attribute__((constructor)) void note() {{
          int is_open = fcntl(NUMBER, F_GETFD) >= 0;
          FILE* file = fopen("{tmp_path}/seen", "a");
          fprintf(file, "%s %d\\n", program_invocation_short_name, is_open);
          fclose(file);
        }}"""
    with socket.socket() as port:
        number = fcntl.fcntl(port, fcntl.F_DUPFD, 77)
        manifest = manifest_for(compiled(tmp_path / "driver.so", code, f"-DNUMBER={number}"))
        run(VK_DRIVER_FILES=manifest, pass_fds=[number])
        os.close(number)
    assert set((tmp_path / "seen").read_text().splitlines()) == {"hunch-probe 0", "hunch 1"}


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two processors")
@pytest.mark.parametrize("is_packaged", [True, False])
def test_openmps_binding_does_not_narrow_hunchs_processors(build, packaged, tmp_path, is_packaged):
    code = """#define _GNU_SOURCE
        #include <sched.h>
        #include <stdio.h>
        __attribute__((destructor)) void count() {
          cpu_set_t set;
          sched_getaffinity(0, sizeof set, &set);
          printf("%d processors", CPU_COUNT(&set));
        }"""
    env = {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads", "LD_PRELOAD": compiled(tmp_path / "count.so", code)}
    listed = subprocess.check_output([packaged / "hunch" if is_packaged else HUNCH, "info", "--devices"], env=env)
    assert b"ggml-cpu" in listed and listed.endswith(b"\n%d processors" % len(os.sched_getaffinity(0)))


def test_the_bundled_ggml_finds_a_driver(run, driver):
    listed = run(**driver)
    assert "Vulkan0" in listed and BUNDLED in listed


def test_an_installed_ggml_that_fits_is_preferred_if_it_has_a_gpu(run, build, driver, tiny):
    log = run("run", "-m", tiny, "-n", 2, "--device", "ggml-cpu", "hi", GGML_ROOT=build.ggml, **driver)
    assert f", from {build.ggml}" in log and "runs all" in log
    listed = run(GGML_ROOT=build.ggml)
    assert f"Passing over the ggml in {build.ggml}, since it finds no GPU" in listed and BUNDLED in listed


def test_a_ggml_with_other_headers_is_never_loaded(run, build, tiny, tmp_path):
    compiled(tmp_path / "lib/libggml.so", TRAP)
    (tmp_path / "include").mkdir()
    (tmp_path / "include/ggml.h").write_text((build.ggml / "include/ggml.h").read_text().replace("GGML_OP_DUP,", ""))
    log = run("run", "-m", tiny, "-n", 2, "hi", GGML_ROOT=tmp_path)
    assert f"Passing over the ggml in {tmp_path}, since its include/ggml.h is not that of" in log


def test_an_installed_ggml_gets_its_own_back_ends(run, build, tmp_path):
    own, other = tmp_path / "lib", tmp_path / "other"
    (tmp_path / "include").symlink_to(build.ggml / "include")
    compiled(own / "libggml-base.so", "")
    for folder in (own, other):
        compiled(folder / "libggml-cpu.so.0", f'const char* version() {{ return "from-{folder.name}"; }}')
    code = "const char* version(); const char* ggml_version() { return version(); }"
    compiled(own / "libggml.so", code, own / "libggml-cpu.so.0")
    assert "since it is version from-lib," in run(GGML_ROOT=tmp_path, LD_LIBRARY_PATH=other)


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


def test_a_broken_module_is_named_in_the_log_and_in_the_error(run, own_module, tiny):
    own_module.write_text("damaged")
    question = ("run", "-m", tiny, "-n", 2, "hi")
    assert run(*question).count("Passing over hunch-ggml.so, since the ggml module does not load") == 1
    error = run(*question, "--device", "CUDA0", status=3)
    assert re.search("there is no device CUDA0.*Passing over hunch-ggml.so, since the ggml module", error)


def test_a_module_that_finds_no_gpu_is_passed_over_in_silence(run, build, own_module, tiny):
    own_module.symlink_to(build.folder / "hunch-ggml.so")
    assert "ggml" not in run("run", "-m", tiny, "-n", 2, "hi")


def test_a_module_with_another_interface_is_refused(run, own_module):
    version = subprocess.check_output([HUNCH, "--version"], text=True).split()[1]
    code = f'void* hunch_ggml_module(char* v) {{ return __builtin_strcmp(v, "{version}") ? 0 : v; }}'
    compiled(own_module, code)
    assert "hunch-ggml.so is from another version of hunch" in run()


def test_another_installations_broken_module_does_not_hide_a_built_one(build, tmp_path):
    (tmp_path / "hunch-gpu.so").write_text("damaged")
    (tmp_path / "hunch-ggml.so").symlink_to(build.folder / "hunch-ggml.so")
    listed = subprocess.check_output([shutil.copy(HUNCH, tmp_path), "info", "--devices"], text=True)
    assert "Passing over hunch-gpu.so, since" in listed and "through hunch-ggml.so" in listed and "ggml-cpu" in listed


def test_the_notices_name_what_is_compiled_into_ggml(build, tmp_path):
    build.write_notices(tmp_path / "notices", build.bundle(tmp_path), [])
    text = (tmp_path / "notices").read_text()
    assert "Copyright 2024 Mozilla Foundation" in text and "Permission is hereby granted" in text
