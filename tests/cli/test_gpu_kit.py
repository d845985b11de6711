"""The GPU kit's logic, on ggml's CPU device, with stand-ins for the suite and for llama.cpp."""

import getpass
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import time

import pytest
from conftest import HUNCH
from package import Build

SMALL = ("--device", "ggml-cpu", "--shape", "qwen3-small", "--context", 16)
PEER = ("--peer", "bin/llama-batched-bench")
# Runs the tests that the filter leaves. Each is a function of the script.
SUITE = """
[ "$1" != --gtest_list_tests ] || { echo Suite.; printf '  %s\\n' $TESTS; exit; }
passes() { echo "[       OK ] $1"; }
also_passes() { passes "$1"; }
skips() { echo "[  SKIPPED ] $1"; }
fails() {
  printf 'wrong on %s in %s/x for %s at %s\\033[2J\\n' $HUNCH_TEST_BACKENDS $HOME $WHO $WHERE
  echo "[  FAILED  ] $1"
}
crashes() { echo 'device lost' >&2; kill -SEGV $$; }
hangs() { echo $$ >hanging; exec sleep 600; }
for test in $TESTS; do
  case $2 in *Suite.$test*) continue ;; esac
  echo "[ RUN      ] Suite.$test"
  $test Suite.$test
done
"""


@pytest.fixture
def kit(tmp_path):
    built, folder = HUNCH.parent / "tests", tmp_path / "kit/bin"
    if not (built / "gpu_kit").exists() or not (built / "hunch-ggml.so").exists():
        assert "CI" not in os.environ
        pytest.skip("this build has no ggml")
    folder.mkdir(parents=True)
    shutil.copy(built / "gpu_kit", folder)
    for name in ("hunch-ggml.so", "outlines"):
        (folder / name).symlink_to(built / name)
    return folder


def stand_in(file, script):
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o755)


def start(kit, *args, **variables):
    # Hides any real GPU.
    env = {"PATH": os.environ["PATH"], "HOME": "/home/someone", "GGML_DISABLE_VULKAN": "1", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.Popen([kit / "gpu_kit", *map(str, args)], cwd=kit.parent, env=env | variables)


def finish(kit, process):
    status = process.wait(timeout=300)
    assert not list(kit.parent.glob("hunch-scratch-*"))
    return status, (kit.parent / "hunch-gpu-report.md").read_text()


def run(kit, *args, **variables):
    return finish(kit, start(kit, *args, **variables))


def test_without_a_gpu_the_report_says_why(kit):
    status, report = run(kit)
    assert status == 3
    assert re.search(r"\| device \| No GPU: .*(/dev/|NVIDIA)", report) and "Using ggml" in report
    assert "| model |" not in report


def test_drafts_are_verified_and_the_cpu_changes_no_reply(kit):
    _, report = run(kit, *SMALL, "--only", "trial,speculation", "--replies", 2, "--tokens", 24)
    assert re.search(r"only after this trial. The device (passed|was slower)", report)
    assert re.search(r"of 2 replies changed, with \d+ draft tokens verified \|", report)
    drafted, accepted = re.search(r"\| The CPU, .* \| 2 \| 0 \| (\d+) \| (\d+) \| 48 \| 0 \|", report).groups()
    assert int(drafted) > int(accepted) >= 24


def test_the_peers_warm_figures_outlast_its_crash(kit):
    lines = [(1, 80), (1, 0.064), (4, 80)]  # rows, and seconds for 32 steps
    script = "".join(f"""echo '{{"pl": {rows}, "t_tg": {seconds}}}'\n""" for rows, seconds in lines)
    stand_in(kit / "llama-batched-bench", f'echo "$@" ${{GGML_ROOT}}lib >&2\n{script}kill -ABRT $$')
    status, report = run(kit, *SMALL, "--only", "steps", "--rows", "1,4", *PEER, GGML_ROOT="/opt/private/")
    assert "GGML_ROOT/lib" in report and "private" not in report
    assert status == 1 and "llama.cpp crashed with signal 6" in report
    assert re.search(r"\| 1 \| [\d.]+ \| 2.00 \| [\d.]+x", report) and re.search(r"\| 4 \| [\d.]+ \| - \| - \|", report)
    assert "-m SCRATCH/qwen3-small" in report and "-npl 1,1,4,4" in report and str(kit.parent) not in report


def test_the_suite_goes_on_after_a_crash_and_names_nobody(kit):
    stand_in(kit / "conformance_tests", SUITE)
    names = {"WHO": getpass.getuser(), "WHERE": socket.gethostname()}
    arguments = (*SMALL, "--only", "conformance")
    status, report = run(kit, *arguments, TESTS="passes fails crashes skips also_passes", **names)
    assert status == 1 and "2 of 5 tests passed, 2 failed, 1 skipped, 0 not finished |" in report
    assert "`Suite.crashes` crashed with signal 11.\n\n    device lost" in report
    assert re.search(r"wrong on ggml-cpu in ~/x for (USER|HOST) at HOST\[2J\n", report)
    assert run(kit, *arguments, TESTS="passes skips")[0] == 0


def test_a_hanging_part_is_cut_and_leaves_time_for_the_next(kit):
    stand_in(kit / "llama-batched-bench", '[ "$1" = --version ] || exec sleep 600')
    stand_in(kit / "conformance_tests", SUITE)
    arguments = (*SMALL, "--only", "steps,conformance", "--rows", 1, "--seconds", 24, *PEER)
    status, report = run(kit, *arguments, TESTS="passes")
    assert status == 1 and "llama.cpp was cut at its time limit" in report and "1 of 1 tests passed" in report


def start_hanging(kit):
    stand_in(kit / "conformance_tests", SUITE)
    process, hanging = start(kit, *SMALL, "--only", "conformance", TESTS="passes hangs skips"), kit.parent / "hanging"
    while process.poll() is None and not (hanging.exists() and hanging.read_text()):
        time.sleep(0.02)
    return process, hanging


def test_a_child_dies_with_a_killed_kit(kit):
    process, hanging = start_hanging(kit)
    child = os.pidfd_open(int(hanging.read_text()))
    process.kill()
    process.wait()
    assert select.select([child], [], [], 60)[0]
    os.close(child)


def test_a_closed_pipe_leaves_a_report_and_no_model(kit):
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.Popen([kit / "gpu_kit"], cwd=kit.parent, stdout=writer, stderr=writer)
    os.close(writer)
    assert "| device |" in finish(kit, process)[1]


def test_the_peer_belongs_to_the_loaded_ggml_and_not_to_a_refused_one(kit):
    if Build(HUNCH.parent).ggml is None:
        pytest.skip("the build does not use conda-forge's ggml")
    stand_in(kit / "llama-batched-bench", "exit 1")
    status, report = run(kit, *SMALL, "--only", "steps", "--rows", 1, GGML_ROOT=str(kit.parent))
    assert status == 0 and "GGML_ROOT/bin/llama-batched-bench, version" in report


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGQUIT])
def test_an_interrupt_ends_the_child_and_keeps_the_report(kit, interrupt):
    process, hanging = start_hanging(kit)
    process.send_signal(interrupt)
    status, report = finish(kit, process)
    assert (
        status == 1 and "1 of 3 tests passed, 0 failed, 0 skipped, 2 not finished. It was interrupted, in S" in report
    )
    with pytest.raises(ProcessLookupError):
        os.kill(int(hanging.read_text()), 0)


def test_a_model_that_does_not_fit_gives_way_to_a_smaller_one(kit):
    built = (kit / "outlines").resolve()
    (kit / "outlines").unlink()
    (kit / "outlines").mkdir()
    (kit / "outlines/qwen3-8b").write_bytes((1 << 60).to_bytes(8, "little"))
    shutil.copy(built / "qwen3-small", kit / "outlines/qwen3-4b")
    status, report = run(kit, "--device", "ggml-cpu", "--only", "model")
    assert status == 0 and re.search(r"Not qwen3-8b, since it needs .* of the disk .* The shape of qwen3-4b", report)


def test_nvidias_library_is_found_without_a_manifest(kit, tmp_path):
    """Mesa's software driver stands in for it."""
    prefix = Build(HUNCH.parent).ggml
    if prefix is None:
        pytest.skip("the build does not use conda-forge's ggml")
    (manifest,) = prefix.glob("share/vulkan/icd.d/lvp_icd*.json")
    library = json.loads(manifest.read_text())["ICD"]["library_path"]
    (tmp_path / "libEGL_nvidia.so.0").symlink_to(library)
    env = {"LD_LIBRARY_PATH": f"{tmp_path}:{prefix}/lib", "VK_DRIVER_FILES": "/none", "GGML_VK_VISIBLE_DEVICES": "0"}
    subprocess.run([kit / "gpu_kit", "--device", "Vulkan0", "--only", "device"], cwd=tmp_path, env=env, check=True)
    report = (tmp_path / "hunch-gpu-report.md").read_text()
    assert "wrote a manifest for libEGL_nvidia.so.0" in report and "driver llvmpipe Mesa" in report
