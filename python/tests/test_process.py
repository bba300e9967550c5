"""Signals, forks, exits and missing parts, each in a process of its own."""

import pytest
from clips import clip

IN_A_FORK = """
    import os, sys, gsthw
    video = gsthw.Video(sys.argv[1])
    {before}
    if os.fork() == 0:
        try:
            print(video[3].shape, gsthw.Video(sys.argv[1])[4].shape)
        except RuntimeError as error:
            print(error)
        sys.exit()
    assert os.wait()[1] == 0
    video[5]
"""


def test_a_fork_works_if_no_frame_has_been_read(run):
    assert run(IN_A_FORK.format(before=""), clip("h264.mp4")) == "(3, 144, 192) (3, 144, 192)\n"


def test_a_later_fork_names_the_cure(run):
    printed = run(IN_A_FORK.format(before="kept = video[0]"), clip("h264.mp4"))
    assert 'multiprocessing_context="spawn"' in printed


def test_other_threads_run_and_ctrl_c_works_during_a_wait(run):
    program = """
        import os, signal, sys, threading, gsthw
        video = gsthw.Video(sys.argv[1], size=(8, 8))
        video[0]
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            frames = video[:]
        except KeyboardInterrupt:
            print("frames" in globals(), video[1].shape)
    """
    assert run(program, clip("long.mp4")) == "False (3, 8, 8)\n"


def test_a_program_may_end_in_the_middle_of_its_work(run):
    program = """
        import itertools, sys, gsthw
        batches = gsthw.Video(sys.argv[1]).batches(4)
        loader = gsthw.load(itertools.repeat((sys.argv[1], range(50))))
        watcher = gsthw.watch(sys.argv[1:])
        print(len([next(batches), next(loader), next(watcher)]))
    """
    assert run(program, clip("h264.mp4")) == "3\n"


FIRST_FRAME = """
    import sys, gsthw
    try:
        gsthw.Video(sys.argv[1])[0]
    except (RuntimeError, gsthw.VideoError) as error:
        print(error)
"""


def test_a_missing_opencl_driver_names_its_package(run, tmp_path):
    assert "pocl-opencl-icd" in run(FIRST_FRAME, clip("h264.mp4"), OCL_ICD_VENDORS=tmp_path)


def test_missing_plugins_name_their_package(run, tmp_path):
    places = {"GST_PLUGIN_SYSTEM_PATH": tmp_path, "GST_REGISTRY": tmp_path / "registry"}
    assert "gstreamer1.0-plugins-" in run(FIRST_FRAME, clip("h264.mp4"), **places)


@pytest.mark.parametrize("is_ours_first", [False, True])
def test_it_works_beside_the_installed_plugin(run, plugin, tmp_path, is_ours_first):
    (tmp_path / "libgsthw.so").symlink_to(plugin)
    program = f"""
        import sys, gi, gsthw
        gi.require_version("Gst", "1.0")
        from gi.repository import Gst
        Gst.init()
        if {is_ours_first}:
            gsthw.Video(sys.argv[1])[0]
        pipeline = Gst.parse_launch("videotestsrc num-buffers=2 ! cltonemap ! fakesink")
        pipeline.set_state(Gst.State.PLAYING)
        end = pipeline.get_bus().timed_pop_filtered(
            Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS | Gst.MessageType.ERROR)
        print(end.type == Gst.MessageType.EOS, gsthw.Video(sys.argv[1])[2:4].times)
        pipeline.set_state(Gst.State.NULL)
    """
    assert run(program, clip("h264.mp4"), GST_PLUGIN_PATH=tmp_path) == "True [0.08, 0.12]\n"
