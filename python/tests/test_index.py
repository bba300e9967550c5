"""Index `i` is the i-th frame of a full decode."""

import os
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from clips import LENGTH, RECIPES, clip, decoded, ffmpeg, numbers

import gsthw

MEDIA = os.environ.get("HW_TEST_MEDIA")
REAL_CLIPS = sorted(Path(MEDIA).iterdir()) if MEDIA else []
REAL_CLIPS = [path for path in REAL_CLIPS if path.suffix not in (".avif", ".tsv")]


def index_sets(length):
    for seed in range(int(os.environ.get("HW_TEST_ROUNDS", "3"))):
        rng = random.Random(seed)
        yield [rng.randrange(length)]
        yield rng.choices(range(length), k=rng.randint(2, 12))
    yield [length - 1, 0]


def assert_index_sets_equal(video, whole):
    for indices in index_sets(len(video)):
        assert np.array_equal(video[indices], whole[indices]), indices


@pytest.mark.parametrize("name", RECIPES)
def test_any_frames_are_those_of_a_full_decode(name):
    video, expected = gsthw.Video(clip(name)), numbers(decoded(clip(name)))
    whole = np.concatenate(list(video.batches(32)))
    assert (len(video), numbers(whole)) == (len(expected), expected)
    assert_index_sets_equal(video, whole)


@pytest.mark.skipif(not MEDIA, reason="needs real clips in HW_TEST_MEDIA")
@pytest.mark.parametrize("path", REAL_CLIPS or [None], ids=str)
def test_any_frames_of_a_real_clip_are_those_of_a_full_decode(path):
    video = gsthw.Video(path, size=(96, 128))
    options = "-fps_mode passthrough -s 2x2 -pix_fmt gray -f rawvideo"
    pixels = ffmpeg("-i", path, *options.split(), "-")
    assert len(video) == len(pixels) // 4
    assert_index_sets_equal(video, np.concatenate(list(video.batches(32))))


@pytest.mark.parametrize("name", ["open-gop.mp4", "hevc.ts"])
def test_the_frames_around_an_open_keyframe_can_each_be_had_alone(name):
    for number in range(19, 27):
        assert numbers(gsthw.Video(clip(name))[number]) == number


def test_hdr_has_the_same_pixels_however_it_is_reached():
    video = gsthw.Video(clip("hdr.mp4"))
    assert_index_sets_equal(video, np.asarray(video[:]))


def test_it_indexes_like_a_list():
    video, plain = gsthw.Video(clip("h264.mp4")), list(range(LENGTH))
    for key in np.s_[7, -1, np.int64(3), 0:64:4, -5:, 90:500, ::-17, 50:40:-3, 9:3]:
        assert numbers(video[key]) == plain[key], key
    for key in [[90, 3, 3], (1, -1), range(5, 8), np.array([4, 2]), []]:
        assert numbers(video[key]) == [plain[index] for index in key], key
    assert (video[7].shape, video[[7]].shape) == ((3, 144, 192), (1, 3, 144, 192))
    assert [numbers(frame) for frame in video] == plain
    for key in [LENGTH, -LENGTH - 1, [0, LENGTH]]:
        with pytest.raises(IndexError, match=r"h264\.mp4: there is no frame"):
            video[key]
    for key in ["a", 1.5, [True, False]]:
        with pytest.raises(TypeError):
            video[key]


def test_a_loop_that_changes_its_pattern_gets_its_own_frames():
    video = gsthw.Video(clip("h264.mp4"))
    order = [*range(10), 50, 51, 52, 53, 3, *range(60, LENGTH, 4)]
    assert [numbers(video[number]) for number in order] == order


@pytest.mark.parametrize("name", ["variable-rate.mp4", "variable-rate.mkv"])
def test_a_time_gives_the_frame_that_is_showing(name):
    video = gsthw.Video(clip(name))
    times = [(number + number // 7 * 3) / 25 for number in range(LENGTH)]
    assert video.times == pytest.approx(times)
    assert video.duration == pytest.approx(times[-1] + 0.04, abs=0.02)
    frames = video.at([times[7], times[7] - 0.02, 0, times[-1]])
    assert numbers(frames) == [7, 6, 0, LENGTH - 1]
    assert frames.times == pytest.approx([times[7], times[6], 0, times[-1]])
    for seconds in [-1, 60, float("nan")]:
        with pytest.raises(IndexError, match="no frame at"):
            video.at(seconds)


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h264.ts", "h264.avi", "h264.h264"])
def test_bytes_are_a_source(name):
    video = gsthw.Video(clip(name).read_bytes())
    assert (video.fps, video.duration) == pytest.approx((25, 4))
    assert numbers(video[[80, 2]]) == [80, 2]


def test_a_video_can_be_pickled():
    video = gsthw.Video(clip("h264.mp4"), size=(32, 64))
    assert np.array_equal(pickle.loads(pickle.dumps(video))[5], video[5])


def test_opening_a_long_mp4_reads_little_of_it():
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    path, _warm = clip("long.mp4"), gsthw.Video(clip("h264.mp4"))
    before = bytes_read()
    video = gsthw.Video(path)
    assert bytes_read() - before < path.stat().st_size / 4
    assert (len(video), numbers(video[-3])) == (200 * LENGTH, LENGTH - 3)
