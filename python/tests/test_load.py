"""Many files, and bad ones."""

import itertools
import os
import random
import re
import wave
from concurrent.futures import ThreadPoolExecutor

import pytest
from clips import LENGTH, clip, numbers

import gsthw

NAMES = ["h264.mp4", "h264.mkv", "hevc.ts", "vp9.webm", "mpeg4.avi", "av1.mkv"]


def test_clips_come_in_the_order_of_their_requests():
    rng = random.Random(0)
    sources = [*map(clip, NAMES), clip("h264.mp4").read_bytes(), gsthw.Video(clip("hevc.mp4"))]
    requests = [(rng.choice(sources), rng.sample(range(LENGTH), 4)) for _ in range(40)]
    loaded = gsthw.load(requests, size=(32, 64))
    assert [numbers(frames) for frames in loaded] == [indices for _, indices in requests]


def test_it_reads_only_so_far_ahead():
    taken = itertools.count()
    loader = gsthw.load(((clip("h264.mp4"), number) for number in taken), read_ahead=3)
    assert [numbers(next(loader)), numbers(next(loader))] == [0, 1]
    assert next(taken) <= 2 + 3
    loader.close()
    assert list(loader) == []


def test_a_bad_file_is_named_and_the_others_still_come(tmp_path):
    good = clip("h264.mp4")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("no video " * 100)
    (tmp_path / "cut ! off.mp4").write_bytes(good.read_bytes()[:5000])
    os.mkfifo(tmp_path / "pipe.mp4")
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    causes = {
        "sound.wav": "no video",
        "absent.mp4": "No such file",
        "empty.mp4": "empty",
        "text.mp4": "no format|no video",
        "cut ! off.mp4": "index|cut",
        "pipe.mp4": "not a regular file",
    }
    loader = gsthw.load((path, [5]) for name in causes for path in (tmp_path / name, good))
    for name, cause in causes.items():
        with pytest.raises(gsthw.VideoError, match=f"{re.escape(name)}: .*({cause})"):
            next(loader)
        assert numbers(next(loader)) == [5]
    assert list(loader) == []


@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_gives_frames_or_an_error(name):
    def damaged(seed):
        rng, data = random.Random(seed), bytearray(clip(name).read_bytes())
        for _ in range(rng.choice([1, 10, 100])):
            data[rng.randrange(len(data))] = rng.randrange(256)
        return bytes(data[: rng.choice([len(data), rng.randrange(len(data))])])

    rounds = int(os.environ.get("HW_TEST_ROUNDS", "6"))
    requests = [(damaged(seed), slice(None, None, 9)) for seed in range(rounds)]
    loader = gsthw.load([*requests, (clip(name), [77])], size=(32, 64))
    for _ in requests:
        try:
            assert next(loader).shape[1:] == (3, 32, 64)
        except gsthw.VideoError as error:
            assert re.match(r"<\d+ bytes>: \w", str(error))
    assert numbers(next(loader)) == [77]


def test_a_file_that_has_changed_is_not_misread(tmp_path):
    path = tmp_path / "a.mp4"
    path.write_bytes(clip("h264.mp4").read_bytes())
    video = gsthw.Video(path)
    path.write_bytes(clip("hevc.mp4").read_bytes())
    with pytest.raises(gsthw.VideoError, match="has changed"):
        video[0]


def test_threads_share_a_video():
    video, wanted = gsthw.Video(clip("h264.mp4")), random.Random(0).choices(range(LENGTH), k=40)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda number: numbers(video[number]), wanted)) == wanted
