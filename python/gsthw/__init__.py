"""Video frames as tensors, decoded and resized on the GPU.

video = gsthw.Video("a.mp4", size=(224, 224), dtype="float16")
frames = torch.from_dlpack(video[0:64:4])
"""

try:
    from ._native import (
        Frames,
        Loader,
        Video,
        VideoError,
        Watcher,
        __version__,
        load,
        release,
        watch,
    )
except ImportError as _cause:
    raise ImportError(
        f"gsthw needs GStreamer 1.22 or later ({_cause}). On Debian or Ubuntu, install "
        "gstreamer1.0-plugins-base, gstreamer1.0-plugins-good, gstreamer1.0-plugins-bad and "
        "gstreamer1.0-libav"
    ) from _cause

__all__ = [
    "Frames",
    "Loader",
    "Video",
    "VideoError",
    "Watcher",
    "__version__",
    "load",
    "release",
    "watch",
]
