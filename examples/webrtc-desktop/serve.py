"""Serves the X desktop over WebRTC to a browser on this machine, for viewing only.

The page fetches an offer and posts its answer. From then on the video flows by itself:
webrtcbin sends lost packets again, and passes requests for a keyframe up to the encoder.
"""

import argparse
import queue
import secrets
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gi

gi.require_versions({"Gst": "1.0", "GstSdp": "1.0", "GstWebRTC": "1.0"})
from gi.repository import GLib, Gst, GstSdp, GstWebRTC  # noqa: E402

LOOPBACK = "127.0.0.1"
PAGE = Path(__file__).with_name("index.html")
PATIENCE_SECONDS = 60

# Every browser takes this profile. It asks when it needs a keyframe, so no others are sent.
PIPELINE = """
    xdamagesrc ! x264mbenc name=encoder key-int-max=2147483647
    ! video/x-h264,profile=constrained-baseline
    ! rtph264pay aggregate-mode=zero-latency
    ! application/x-rtp,media=video,encoding-name=H264,payload=96,clock-rate=90000
    ! webrtcbin name=webrtc bundle-policy=max-bundle
"""

# What has gone wrong in any pipeline. The first ends the program.
errors: queue.Queue[str] = queue.Queue()


class Stream:
    """One pipeline, which sends the desktop to one page."""

    def __init__(self) -> None:
        self.pipeline = Gst.parse_launch(PIPELINE)
        self.webrtc = self.pipeline.get_by_name("webrtc")
        self.pipeline.get_bus().set_sync_handler(report_errors)

        ice = self.webrtc.props.ice_agent
        if ice.__grefcount__ == 1:
            ice._ref()  # In GStreamer 1.22, Python has just taken webrtcbin's own reference.
        # Without these, webrtcbin listens on every other address and asks the router for a port.
        ice.emit("add-local-ip-address", LOOPBACK)
        ice.props.agent.props.upnp = False

        transceiver = self.webrtc.emit("get-transceiver", 0)
        transceiver.props.direction = GstWebRTC.WebRTCRTPTransceiverDirection.SENDONLY
        transceiver.props.do_nack = True

    def offer(self) -> str:
        """Starts the pipeline, and describes its stream and its address."""
        has_caps, has_address = threading.Event(), threading.Event()
        self.webrtc.connect("on-negotiation-needed", lambda *_: has_caps.set())
        self.webrtc.connect("on-ice-candidate", lambda *_: has_address.set())
        self.pipeline.set_state(Gst.State.PLAYING)
        has_caps.wait(PATIENCE_SECONDS)
        promise = self.ask("create-offer", None)
        reply = promise.get_reply()
        self.ask("set-local-description", reply.get_value("offer"))
        has_address.wait(PATIENCE_SECONDS)
        return str(self.webrtc.props.local_description.sdp.as_text())

    def accept(self, answer: str) -> None:
        _, sdp = GstSdp.SDPMessage.new_from_text(answer)
        description = GstWebRTC.WebRTCSessionDescription.new(GstWebRTC.WebRTCSDPType.ANSWER, sdp)
        self.ask("set-remote-description", description)

    def set_bitrate(self, kbit: int) -> None:
        """A congestion controller would call this; here a slider does."""
        self.pipeline.get_by_name("encoder").props.bitrate = min(max(kbit, 100), 50_000)

    def stop(self) -> None:
        self.pipeline.set_state(Gst.State.NULL)

    def ask(self, signal: str, argument: object) -> Gst.Promise:
        promise = Gst.Promise.new()
        self.webrtc.emit(signal, argument, promise)
        promise.wait()
        return promise


def report_errors(_bus: Gst.Bus, message: Gst.Message) -> Gst.BusSyncReply:
    if message.type == Gst.MessageType.ERROR:
        errors.put(message.parse_error()[0].message)
    return Gst.BusSyncReply.DROP


class Handler(BaseHTTPRequestHandler):
    # Other users of this machine, and any site that the browser opens, can reach the port too.
    home = f"/{secrets.token_urlsafe()}/"
    lock = threading.Lock()
    stream: Stream

    def do_GET(self) -> None:
        if self.path == self.home:
            self.reply(PAGE.read_text())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        if not self.path.startswith(self.home):
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        with self.lock:
            match self.path.removeprefix(self.home):
                case "offer":
                    # The newest page takes the place of any other.
                    Handler.stream.stop()
                    Handler.stream = Stream()
                    self.reply(self.stream.offer())
                case "answer":
                    self.stream.accept(body)
                    self.reply("")
                case "bitrate" if body.isdecimal():
                    self.stream.set_bitrate(int(body))
                    self.reply("")
                case _:
                    self.send_error(HTTPStatus.BAD_REQUEST)

    def reply(self, text: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the terminal quiet, as it may be on the desktop that is shown."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="by default, any that is free")
    port = parser.parse_args().port

    Gst.init([])
    try:
        server = ThreadingHTTPServer((LOOPBACK, port), Handler)
        Handler.stream = Stream()
    except (GLib.Error, OSError, OverflowError) as error:
        sys.exit(f"Cannot start: {error}")
    # This opens the display, so a missing one is reported now.
    if Handler.stream.pipeline.set_state(Gst.State.PAUSED) != Gst.StateChangeReturn.FAILURE:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(f"http://{LOOPBACK}:{server.server_port}{Handler.home}", flush=True)
    try:
        sys.exit(errors.get())
    except KeyboardInterrupt:
        pass
    finally:
        Handler.stream.stop()


if __name__ == "__main__":
    main()
