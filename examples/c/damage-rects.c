/* Attaches damage rectangles and reads the feedback with GStreamer's own API alone.
 *
 *   cc damage-rects.c $(pkg-config --cflags --libs gstreamer-app-1.0 gstreamer-video-1.0)
 */

#include <gst/app/app.h>
#include <gst/video/video.h>

enum { WIDTH = 640, HEIGHT = 360, SIDE = 24, FRAMES = 10 };

/* Loading the x264mb or mbinfo plugin registers the meta. */
static void attach_damage(GstBuffer *buffer, guint64 frame, const GstVideoRectangle *damage,
                          gsize count) {
  GstCustomMeta *meta = gst_buffer_add_custom_meta(buffer, "GstMbInfoMeta");
  GstStructure *fields = gst_custom_meta_get_structure(meta);
  GBytes *copy = g_bytes_new(damage, count * sizeof *damage);

  gst_structure_set(fields, "width", G_TYPE_UINT, WIDTH, "height", G_TYPE_UINT, HEIGHT,
                    "block-size", G_TYPE_UINT, 16, "frame", G_TYPE_UINT64, frame,
                    "damage", G_TYPE_BYTES, copy, NULL);
  if (frame > 0)
    gst_structure_set(fields, "since", G_TYPE_UINT64, frame - 1, NULL);
  g_bytes_unref(copy);
}

static guint count_skipped(GstBuffer *encoded) {
  GstCustomMeta *meta = gst_buffer_get_custom_meta(encoded, "GstMbFeedbackMeta");
  if (!meta)
    return 0;

  const GValue *skipped = gst_structure_get_value(gst_custom_meta_get_structure(meta), "skipped");
  gsize blocks;
  const guint8 *flags = g_bytes_get_data(g_value_get_boxed(skipped), &blocks);
  guint count = 0;
  for (gsize block = 0; block < blocks; block++)
    count += flags[block] != 0;
  return count;
}

static GstBuffer *draw(const GstVideoRectangle *square) {
  GstBuffer *buffer = gst_buffer_new_allocate(NULL, WIDTH * HEIGHT * 4, NULL);
  gst_buffer_memset(buffer, 0, 60, WIDTH * HEIGHT * 4);
  for (gint y = square->y; y < square->y + square->h; y++)
    gst_buffer_memset(buffer, (y * WIDTH + square->x) * 4, 255, square->w * 4);
  return buffer;
}

int main(int argc, char **argv) {
  gst_init(&argc, &argv);

  GError *error = NULL;
  GstElement *pipeline = gst_parse_launch_full(
      "appsrc name=source format=time ! video/x-raw,format=BGRx,width=640,height=360,framerate=30/1"
      " ! x264mbenc mb-info=trust pass=quant ! appsink name=sink sync=false",
      NULL, GST_PARSE_FLAG_FATAL_ERRORS, &error);
  if (!pipeline) {
    g_printerr("%s\n", error->message);
    g_error_free(error);
    return 1;
  }
  GstElement *source = gst_bin_get_by_name(GST_BIN(pipeline), "source");
  GstElement *sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
  gst_element_set_state(pipeline, GST_STATE_PLAYING);

  /* Where the square was, and where it is. */
  GstVideoRectangle damage[2] = {{20, 100, SIDE, SIDE}, {20, 100, SIDE, SIDE}};
  guint frame;
  for (frame = 0; frame < FRAMES; frame++) {
    GstBuffer *buffer = draw(&damage[1]);
    GST_BUFFER_PTS(buffer) = frame * GST_SECOND / 30;
    attach_damage(buffer, frame, damage, G_N_ELEMENTS(damage));
    gst_app_src_push_buffer(GST_APP_SRC(source), buffer);
    damage[0] = damage[1];
    damage[1].x += 10;

    GstSample *sample = gst_app_sink_try_pull_sample(GST_APP_SINK(sink), 10 * GST_SECOND);
    if (!sample) {
      g_printerr("frame %u did not come out of the encoder\n", frame);
      break;
    }
    g_print("frame %u: %u blocks skipped\n", frame, count_skipped(gst_sample_get_buffer(sample)));
    gst_sample_unref(sample);
  }

  gst_element_set_state(pipeline, GST_STATE_NULL);
  gst_object_unref(source);
  gst_object_unref(sink);
  gst_object_unref(pipeline);
  return frame < FRAMES;
}
