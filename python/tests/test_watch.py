"""Live streams."""

import contextlib
import http.server
import itertools
import os
import socket
import subprocess
import threading
import time

import numpy as np
import pytest
from clips import LENGTH, clip, numbers

import gsthw


def by_stream(batches):
    seen = {}
    for batch in batches:
        for stream, number in zip(batch.streams, numbers(batch), strict=True):
            seen.setdefault(stream, []).append(number)
    return seen


def test_streams_of_different_sizes_share_batches():
    uris = [clip("short.mp4"), clip("small.mp4").as_uri()]
    with gsthw.watch(uris, batch_size=8, size=(32, 64)) as watcher:
        batches = list(watcher)
    seen = by_stream(batches)
    assert all(own == sorted(set(own)) and own[-1] == 19 for own in seen.values())
    assert len(seen[0]) + len(seen[1]) + watcher.dropped == 40
    sizes = {pair for b in batches for pair in zip(b.streams, b.picture_sizes, strict=True)}
    assert sizes == {(0, (144, 192)), (1, (96, 96))}


def test_a_bad_file_is_named_and_the_other_streams_go_on(tmp_path):
    with gsthw.watch([tmp_path / "absent.mp4", clip("short.mp4")]) as watcher:
        with pytest.raises(gsthw.VideoError, match=r"absent\.mp4"):
            list(watcher)
        assert by_stream(watcher)[1][-1] == 19


def test_a_slow_consumer_gets_the_latest_frames():
    with gsthw.watch([clip("short.mp4")]) as watcher:
        while watcher.dropped < 10:
            time.sleep(0.05)
        seen = by_stream(watcher)[0]
    assert seen[0] >= 10 and seen[-1] == 19


@contextlib.contextmanager
def sending(port, speed=1):
    options = ["-v", "error", "-nostdin", "-readrate", str(speed), "-stream_loop", "-1"]
    options += ["-i", clip("long.mp4")]
    target = ["-c", "copy", "-f", "mpegts", f"udp://127.0.0.1:{port}?pkt_size=1316"]
    with subprocess.Popen(["ffmpeg", *options, *target]) as sender:
        try:
            yield
        finally:
            sender.kill()


@pytest.fixture
def port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_a_stream_that_cannot_be_kept_up_with_skips_to_a_keyframe(port):
    options = {"size": (2048, 2048), "device": "cpu", "timeout": 0}
    # About five times what a core can draw at that size.
    speed = 20 * len(os.sched_getaffinity(0))
    with gsthw.watch([f"udp://127.0.0.1:{port}"], **options) as watcher, sending(port, speed):
        seen = (numbers(batch)[0] for batch in watcher)
        skips = (b for a, b in itertools.pairwise(seen) if b != (a + 1) % LENGTH)
        # The reordering of B-frames may leave a gap before that.
        assert any(number % 24 == 0 for number in itertools.islice(skips, 8))
        assert watcher.dropped > 0


def test_it_reconnects_to_a_stream_that_falls_silent(port):
    with gsthw.watch([f"udp://127.0.0.1:{port}"], reconnect_after=3) as watcher:
        with sending(port):
            next(watcher)
        # The tests turn warnings into errors.
        with pytest.raises(RuntimeWarning, match=f"reconnecting to udp://127.0.0.1:{port}"):
            list(watcher)
        with sending(port):
            assert len({numbers(next(watcher))[0] for _ in range(5)}) == 5


def test_it_reconnects_to_a_server_that_hangs_up():
    class Camera(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(clip("short.ts").read_bytes())

    with http.server.HTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://user:secret@127.0.0.1:{server.server_port}/"
        with gsthw.watch([uri]) as watcher, pytest.warns(match="reconnecting") as caught:
            seen = []
            while not (np.diff(seen) < 0).any():
                seen += numbers(next(watcher))
        server.shutdown()
    assert "secret" not in str(caught[0].message)
