"""What a tensor holds, and how other libraries take it."""

import gc

import numpy as np
import pytest
from clips import clip, decoded, numbers
from PIL import Image

import gsthw


def difference(ours, theirs):
    return np.abs(np.asarray(ours, float) - theirs)


@pytest.mark.parametrize("size", [(144, 192), (50, 70), (224, 224)])
def test_pixels_are_those_of_ffmpeg_and_pillow(size):
    path = clip("h264.mp4")
    picture = Image.fromarray(decoded(path)[37].transpose(1, 2, 0))
    expected = np.asarray(picture.resize(size[::-1], Image.Resampling.BICUBIC))
    assert difference(gsthw.Video(path, size=size, layout="nhwc")[37], expected).mean() < 1.5


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_floats_are_normalised(dtype):
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    floats = np.asarray(gsthw.Video(clip("h264.mp4"), dtype=dtype, mean=mean, std=std)[5])
    assert floats.dtype == dtype and floats.flags.c_contiguous
    codes = 255 * (floats * std[:, None, None] + mean[:, None, None])
    assert difference(gsthw.Video(clip("h264.mp4"))[5], codes).max() < 0.7


def test_a_turned_video_comes_upright():
    video = gsthw.Video(clip("turned.mp4"))
    assert video.picture_size == (192, 144)
    assert difference(video[37], decoded(clip("turned.mp4"), 192, 144)[37]).mean() < 1.5


def test_a_box_maps_back_from_a_letterbox_or_a_crop():
    frames = gsthw.Video(clip("h264.mp4"), size=(96, 96), fit="letterbox")[[9]]
    pixels = np.asarray(frames)
    assert not pixels[..., :12, :].any() and not pixels[..., 84:, :].any()
    assert numbers(pixels[..., 12:84, :]) == [9]
    assert frames.picture_sizes == [(144, 192)]
    assert frames.to_picture(0, (0, 12, 48, 84)) == (0, 0, 96, 144)
    frames = gsthw.Video(clip("h264.mp4"), size=(72, 72), fit="crop")[[9]]
    assert frames.to_picture(0, (0, 0, 72, 72)) == (24, 0, 168, 144)


def test_a_tensor_outlives_its_video_and_the_devices():
    video = gsthw.Video(clip("h264.mp4"), device="cpu")
    frames = video[10:14]
    array = np.from_dlpack(frames)
    assert np.shares_memory(array, np.asarray(frames))
    del frames
    for start in range(20, 60, 7):
        video[start : start + 4]
    del video
    gsthw.release()
    gc.collect()
    assert numbers(gsthw.Video(clip("h264.mp4"))[50:54]) == [50, 51, 52, 53]
    assert numbers(array) == [10, 11, 12, 13]


def test_a_copy_is_made_when_one_is_asked_for():
    frames = gsthw.Video(clip("h264.mp4"))[3]
    np.from_dlpack(frames, device="cpu", copy=True)[:] = 0
    np.array(frames)[:] = 0
    assert numbers(frames) == 3


@pytest.mark.parametrize(
    "options",
    [
        {"size": 224},
        {"size": (0, 5)},
        {"size": (99_999, 5)},
        {"fit": "pad"},
        {"dtype": "int8"},
        {"mean": 0.5},
        {"std": 0, "dtype": "float32"},
        {"mean": (1, 2), "dtype": "float32"},
        {"device": "tpu"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gsthw.Video(clip("h264.mp4"), **options)
