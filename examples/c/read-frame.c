/* Supplies an OpenCL context to a pipeline and reads a device frame, with GStreamer's own API.
 *
 *   cc read-frame.c -lOpenCL $(pkg-config --cflags --libs gstreamer-app-1.0 gstreamer-video-1.0)
 *
 * For CUDA, the fields are cuda-context and cuda-stream, and the handle is a CUdeviceptr.
 */

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <gst/app/app.h>
#include <gst/video/video.h>

#define REQUIRE(condition)                                                                         \
    if (!(condition)) {                                                                            \
        g_printerr("failed: %s\n", #condition);                                                    \
        return 1;                                                                                  \
    }

int main(int argc, char **argv) {
    gst_init(&argc, &argv);

    cl_platform_id platform;
    cl_device_id device;
    REQUIRE(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS);
    REQUIRE(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    cl_context cl = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(cl, device, NULL, NULL);
    REQUIRE(queue);

    GstElement *pipeline = gst_parse_launch_full(
        "videotestsrc pattern=red num-buffers=1 ! video/x-raw,format=RGBA ! hwupload ! "
        "appsink name=sink",
        NULL, GST_PARSE_FLAG_FATAL_ERRORS, NULL);
    REQUIRE(pipeline);

    GstContext *context = gst_context_new("gst.hw.external", TRUE);
    gst_structure_set(gst_context_writable_structure(context),
                      "cl-context", G_TYPE_UINT64, (guint64)(guintptr)cl,
                      "cl-device", G_TYPE_UINT64, (guint64)(guintptr)device, NULL);
    gst_element_set_context(pipeline, context);
    gst_context_unref(context);
    gst_element_set_state(pipeline, GST_STATE_PLAYING);

    GstElement *sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
    GstSample *sample = gst_app_sink_try_pull_sample(GST_APP_SINK(sink), 30 * GST_SECOND);
    REQUIRE(sample);
    GstBuffer *buffer = gst_sample_get_buffer(sample);
    GstVideoMeta *layout = gst_buffer_get_video_meta(buffer);
    GstMemory *memory = gst_buffer_peek_memory(buffer, 0);

    GstStructure *description = NULL;
    guint64 handle, offset;
    g_signal_emit_by_name(memory->allocator, "describe", memory, &description);
    REQUIRE(description);
    gst_structure_get(description, "handle", G_TYPE_UINT64, &handle,
                      "offset", G_TYPE_UINT64, &offset, NULL);
    gst_structure_free(description);

    /* The queue waits for the upload, and the frame for the queue. The CPU waits for neither. */
    guint8 pixel[4];
    gboolean begun, ended;
    size_t last_row = offset + layout->offset[0] + (layout->height - 1) * layout->stride[0];
    g_signal_emit_by_name(memory->allocator, "begin-access", memory, (guint64)(guintptr)queue,
                          FALSE, &begun);
    REQUIRE(begun);
    REQUIRE(clEnqueueReadBuffer(queue, (cl_mem)(guintptr)handle, CL_FALSE, last_row, sizeof pixel,
                                pixel, 0, NULL, NULL) == CL_SUCCESS);
    g_signal_emit_by_name(memory->allocator, "end-access", memory, (guint64)(guintptr)queue,
                          FALSE, &ended);
    REQUIRE(ended);
    gst_sample_unref(sample);

    gst_element_set_state(pipeline, GST_STATE_NULL);
    gst_object_unref(sink);
    gst_object_unref(pipeline);

    REQUIRE(clFinish(queue) == CL_SUCCESS);
    g_print("red %d, green %d, blue %d\n", pixel[0], pixel[1], pixel[2]);
    clReleaseCommandQueue(queue);
    clReleaseContext(cl);
    return 0;
}
