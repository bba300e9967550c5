import importlib.util
import os
import subprocess
import sys
import textwrap

import pytest
from clips import clip

import gsthw


@pytest.fixture(scope="session")
def gpu():
    if gsthw.Video(clip("h264.mp4"))[0].device == "cpu":
        assert not os.environ.get("HW_TEST_REQUIRE_GPU"), "there is no GPU"
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture
def plugin():
    """The plugin's own library, for a program that uses PyGObject."""
    if not importlib.util.find_spec("gi") or "HW_TEST_PLUGIN" not in os.environ:
        pytest.skip("needs PyGObject, and libgsthw.so in HW_TEST_PLUGIN")
    return os.environ["HW_TEST_PLUGIN"]


@pytest.fixture
def run():
    """Runs a program in a process of its own, and gives what it prints."""

    def run(program, *arguments, cwd=None, **environment):
        command = [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)]
        return subprocess.check_output(command, env=os.environ | environment, cwd=cwd, text=True)

    return run
