"""Generated clips whose frames show their own numbers, and FFmpeg's view of them."""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

WIDTH, HEIGHT, LENGTH = 192, 144, 100
BITS = 8

_scratch = tempfile.TemporaryDirectory()
# A machine whose FFmpeg lacks the encoders can be given the clips.
FOLDER = Path(os.environ.get("HW_TEST_CLIPS", _scratch.name))

X264 = "-c:v libx264 -preset veryfast -bf 3 -g 24 -sc_threshold 0"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=error:keyint=24:open-gop=1"
VP9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g 24"
UNEVEN = "-vf setpts=(N+floor(N/7)*3)/25/TB -fps_mode vfr"

# FFmpeg's options for each, which are those for the input and another clip if it is a copy of that.
RECIPES = {
    "h264.mp4": X264,
    "h264.mov": ("", "h264.mp4", ""),
    "h264.mkv": ("", "h264.mp4", ""),
    "h264.ts": ("", "h264.mp4", ""),
    "h264.h264": ("", "h264.mp4", ""),
    "h264.avi": X264,
    "fragments.mp4": ("", "h264.mp4", "-movflags frag_keyframe+empty_moov"),
    "edit-list.mp4": ("-ss 0.5", "h264.mp4", "-t 3"),
    "open-gop.mp4": f"{X264} -x264-params open-gop=1",
    "open-gop.ts": ("", "open-gop.mp4", ""),
    "variable-rate.mp4": f"{UNEVEN} {X264}",
    "variable-rate.mkv": ("", "variable-rate.mp4", ""),
    "interlaced.mp4": f"{X264} -flags +ildct+ilme",
    "hevc.mp4": X265,
    "hevc.ts": ("", "hevc.mp4", "-bsf:v hevc_mp4toannexb"),
    "hevc.hevc": ("", "hevc.mp4", "-bsf:v hevc_mp4toannexb"),
    "vp9.webm": VP9,
    "vp9.ivf": ("", "vp9.webm", ""),
    "vp8.webm": "-c:v libvpx -deadline realtime -g 24 -b:v 500k",
    "av1.mkv": "-c:v libaom-av1 -usage realtime -cpu-used 8 -g 24",
    "mpeg2.ts": "-c:v mpeg2video -bf 2 -g 12 -q:v 4",
    "mpeg2.mpg": ("", "mpeg2.ts", ""),
    "mpeg4.avi": "-c:v mpeg4 -bf 2 -g 12 -q:v 4",
    "mpeg4.mp4": ("", "mpeg4.avi", ""),
    "jpeg.avi": "-c:v mjpeg -q:v 4 -pix_fmt yuvj420p",
    "prores.mov": "-c:v prores -pix_fmt yuv422p10le",
}
OTHERS = {
    "turned.mp4": ("", "h264.mp4", "-metadata:s:v rotate=90"),
    "hdr.mp4": f"-vf fade=in:0:60 -pix_fmt yuv420p10le {X265} "
    "-color_primaries bt2020 -color_trc smpte2084 -colorspace bt2020nc",
    "small.mp4": f"-s 96x96 -frames:v 20 {X264}",
    "short.mp4": f"-frames:v 20 {X264}",
    "short.ts": ("", "short.mp4", ""),
    "long.mp4": ("-stream_loop 199", "h264.mp4", ""),
}


def ffmpeg(*arguments, given=None):
    command = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


@functools.cache
def pictures():
    """A number's bits as bars, above moving waves of colour."""
    number, y, x, channel = np.ogrid[:LENGTH, :HEIGHT, :WIDTH, :3]
    waves = 128 + 70 * np.sin((x + 2 * number) / 17 + y / 23 + 2 * channel)
    bars = 30 + 190 * ((number >> (x * BITS // WIDTH)) & 1)
    return np.where(y < HEIGHT // 2, bars, waves).astype(np.uint8)


def clip(name):
    path, recipe = FOLDER / name, (RECIPES | OTHERS)[name]
    if path.exists():
        return path
    FOLDER.mkdir(parents=True, exist_ok=True)
    if isinstance(recipe, str):
        raw = f"-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r 25 -i - -pix_fmt yuv420p"
        ffmpeg(*raw.split(), *recipe.split(), path, given=pictures().tobytes())
    else:
        before, original, after = recipe
        ffmpeg(*before.split(), "-i", clip(original), "-c", "copy", *after.split(), path)
    return path


def decoded(path, height=HEIGHT, width=WIDTH):
    """FFmpeg's full decode, as NCHW."""
    exact = "-sws_flags bicubic+accurate_rnd+full_chroma_int -pix_fmt rgb24"
    pixels = ffmpeg("-i", path, *f"-fps_mode passthrough {exact} -f rawvideo -".split())
    return np.frombuffer(pixels, np.uint8).reshape(-1, height, width, 3).transpose(0, 3, 1, 2)


def numbers(frames):
    """What the bars of each frame say."""
    frames = np.asarray(frames)
    height, width = frames.shape[-2:]
    bars = frames[..., 1, height // 4, (2 * np.arange(BITS) + 1) * width // (2 * BITS)]
    return ((bars > 128) @ (1 << np.arange(BITS))).tolist()
