// Runs in the example's page before its own script. `relayPort` and `timeout` are set above it.

// Sends the connection through the relay.
const setRemoteDescription = RTCPeerConnection.prototype.setRemoteDescription;
RTCPeerConnection.prototype.setRemoteDescription = function ({ type, sdp }) {
  const candidate = /(a=candidate:.* UDP \d+ 127\.0\.0\.1) (\d+)/;
  Object.assign(window, { peer: this, offer: sdp, serverPort: Number(sdp.match(candidate)[2]) });
  sdp = sdp.replace(/a=candidate:.* TCP .*\r\n/g, "").replace(candidate, `$1 ${relayPort}`);
  return setRemoteDescription.call(this, { type, sdp });
};

// The brightness of each pixel in the top row of the video.
function topRow(video) {
  window.pen ??= new OffscreenCanvas(video.videoWidth, 1).getContext("2d", { willReadFrequently: true });
  pen.drawImage(video, 0, 0);
  return pen.getImageData(0, 0, video.videoWidth, 1).data.filter((_, index) => index % 4 == 1);
}

// Resolves to the top row of the first frame that is presented with that row other than `seen`.
window.nextRow = () =>
  new Promise((resolve, reject) => {
    const video = document.querySelector("video");
    const look = () => {
      const row = video.videoWidth ? Array.from(topRow(video), (value) => (value > 128) * 255) : [];
      if (String(row) == (window.seen ?? "")) return video.requestVideoFrameCallback(look);
      window.seen = String(row);
      resolve(row);
    };
    look();
    setTimeout(() => reject(new Error("the picture stays as it was")), timeout);
  });

window.received = async () =>
  [...(await peer.getStats()).values()].find((report) => report.type == "inbound-rtp") ?? {};
