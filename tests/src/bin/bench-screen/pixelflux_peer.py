"""Captures $DISPLAY with pixelflux, and writes its H.264 to a file until it is ended.

The arguments are the file, the width, the height, the seconds between keyframes (0 for none) and
`whole` or `striped`.
"""

import signal
import sys

from pixelflux import CaptureSettings, ScreenCapture

path, width, height, keyframe_seconds, layout = sys.argv[1:]
settings = CaptureSettings()
settings.capture_width, settings.capture_height = int(width), int(height)
settings.capture_cursor = True
settings.target_fps = 30.0
settings.codec = "h264"
settings.use_cpu = True
settings.use_wayland = False
settings.video_fullframe = layout == "whole"
settings.omit_stripe_headers = True
settings.keyframe_interval_s = float(keyframe_seconds)
settings.use_paint_over_quality = True

with open(path, "wb", buffering=0) as stream:
    capture = ScreenCapture()
    capture.start_capture(stream.write, settings)
    signal.pause()
