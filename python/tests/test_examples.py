"""The manual's first lines and the examples, as they are printed."""

import re
from pathlib import Path

import numpy as np
import pytest
from clips import clip
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]


def example(name):
    return (ROOT / "examples/python" / name).read_text()


def test_the_first_lines_of_the_manual_run(run, tmp_path):
    lines = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    (tmp_path / "a.mp4").symlink_to(clip("h264.mp4"))
    # NumPy has the same function, and is much smaller.
    stand_in = """
import importlib.util, sys, numpy
if not importlib.util.find_spec("torch"):
    sys.modules["torch"] = numpy
"""
    printed = run(f"{stand_in}{lines}\nprint(*frames.shape)", cwd=tmp_path)
    assert printed.endswith("16 3 224 224\n")


def test_pygobject_supplies_a_context_and_writes_a_frame(run, plugin):
    printed = run(example("write_frame.py"), "--gst-plugin-load", plugin)
    assert printed == "written: 0 255 0 untouched: 255 0 0\n"


def test_a_video_is_classified(run):
    pytest.importorskip("transformers")
    assert re.fullmatch(r"( *\d+% \w.*\n){3}", run(example("classify.py"), clip("h264.mp4")))


def test_boxes_are_drawn_for_each_stream(run, tmp_path):
    pytest.importorskip("transformers")
    run(example("detect.py"), clip("short.mp4"), clip("small.mp4"), cwd=tmp_path)
    shapes = [np.shape(Image.open(tmp_path / f"stream-{number}.jpg")) for number in range(2)]
    assert shapes == [(144, 192, 3), (96, 96, 3)]
