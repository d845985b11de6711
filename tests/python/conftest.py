import subprocess

import pytest

import hunch

from .support import BUILD


@pytest.fixture(scope="package", autouse=True)
def private_environment(tmp_path_factory):
    """Nothing here may reach the user's caches or the network. Child processes find the module that was built."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUNCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HUB_CACHE", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("PYTHONPATH", str(BUILD / "python"))
        yield


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    """Two layers of width 96 with random weights, whose tokens are the bytes and two markers."""
    path = tmp_path_factory.mktemp("tiny") / "tiny.gguf"
    subprocess.run([BUILD / "tests/write_random_model", path], check=True)
    return hunch.Model(path)
