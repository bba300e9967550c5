"""Supplies an OpenCL context to a pipeline and writes to a device frame, from PyGObject.

It needs python3-gi, gir1.2-gstreamer-1.0 and python3-pyopencl. For CUDA, the fields are
cuda-context and cuda-stream, and the handle is a CUdeviceptr.
"""

import sys

import gi
import numpy as np
import pyopencl as cl

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402

WIDTH, HEIGHT = 64, 48
GREEN = np.array([0, 255, 0, 255], np.uint8)


def main() -> None:
    Gst.init(sys.argv)
    pipeline = Gst.parse_launch(
        "videotestsrc pattern=red num-buffers=1 "
        f"! video/x-raw,format=RGBA,width={WIDTH},height={HEIGHT} ! hwupload ! hwmap mode=write "
        "! video/x-raw(memory:HwOpenCL) ! appsink name=sink"
    )
    allocator = Gst.Allocator.find("HwMemory")

    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    fields = Gst.Structure.new_from_string(
        f"handles, cl-context=(guint64){context.int_ptr}, cl-device=(guint64){queue.device.int_ptr}"
    )
    pipeline.set_context(allocator.emit("external-context", fields))
    pipeline.set_state(Gst.State.PLAYING)

    sample = pipeline.get_by_name("sink").emit("try-pull-sample", 60 * Gst.SECOND)
    if sample is None:
        sys.exit("no frame came")
    buffer = sample.get_buffer()
    memory = buffer.peek_memory(0)
    place = allocator.emit("describe", memory)
    pixels = cl.Buffer.from_int_ptr(place.get_value("handle"))

    # The queue waits for the upload, and later readers for the queue. The CPU waits for neither.
    if not allocator.emit("begin-access", memory, queue.int_ptr, True):
        sys.exit("write access was refused")
    cl.enqueue_fill_buffer(queue, pixels, GREEN, place.get_value("offset"), GREEN.nbytes)
    if not allocator.emit("end-access", memory, queue.int_ptr, True):
        sys.exit("the write could not be recorded")

    first_two = buffer.extract_dup(0, 2 * GREEN.nbytes)
    print("written:", *first_two[:3], "untouched:", *first_two[4:7])
    pipeline.set_state(Gst.State.NULL)


if __name__ == "__main__":
    main()
