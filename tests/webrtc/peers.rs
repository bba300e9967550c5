//! One `webrtcbin` sends the desktop to another, which asks for lost packets again.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use gst::prelude::*;
use gst_hw_tests::{Picture, Pipeline, TIMEOUT};

use crate::relay::Relay;
use crate::typist::{self, Typist, wait_until};

const RTP: &str = "application/x-rtp,media=video,encoding-name=H264,payload=96,clock-rate=90000";

pub fn shows_every_key(settings: &str, loss: Option<u64>) -> Result<()> {
    let (typist, relay) = (Typist::start()?, Relay::start(loss)?);
    // No keyframe comes to mend what was lost.
    let sending = Pipeline::new(&format!(
        "xdamagesrc name=src ! x264mbenc name=enc key-int-max=1000000 {settings} ! rtph264pay \
         ! {RTP} ! webrtcbin name=peer bundle-policy=max-bundle"
    ));
    let source = sending.element("src");
    source.set_property("display-name", &typist.desktop.name);
    if let Some(proxy) = sending.by_name("in") {
        proxy.set_property("proxysink", sending.element("out"));
    }
    let receiving = Pipeline::new(
        "webrtcbin name=peer bundle-policy=max-bundle ! rtph264depay ! avdec_h264 max-threads=1 \
         ! appsink name=screen sync=false async=false",
    );
    connect(&sending, &receiving, &relay)?;

    let screen = receiving.get::<gst_app::AppSink>("screen");
    screen.set_max_buffers(1);
    screen.set_drop(true);
    // The first keyframe, or a part of it, may leave before the receiver has its keys.
    wait_until("a whole picture", || {
        screen.send_event(gst_video::UpstreamForceKeyUnitEvent::builder().build());
        std::thread::sleep(std::time::Duration::from_secs(1));
        let picture = screen.try_pull_sample(gst::ClockTime::SECOND);
        Ok(picture.is_some_and(|last| typist::cursor(&Picture::of(&last).planes[0][0]) == Some(0)))
    })?;
    typist.type_keys(&format!("webrtcbin, loss {loss:?} {settings}"), |keys| {
        let start = std::time::Instant::now();
        while start.elapsed() < TIMEOUT.into() {
            let picture = Picture::of(&receiving.pull("screen").context("the stream ended")?);
            if typist::cursor(&picture.planes[0][0]) == Some(keys) {
                return Ok(());
            }
        }
        anyhow::bail!("the picture stays as it was")
    })?;
    ensure!(loss.is_none() || relay.link.dropped.load(Relaxed) > 10);
    ensure!((sending.stat("enc", "idle-frames") > 100) == sending.by_name("in").is_some());
    Ok(())
}

fn connect(sending: &Pipeline, receiving: &Pipeline, relay: &Relay) -> Result<()> {
    let [sender, receiver] = [sending, receiving].map(|pipeline| pipeline.element("peer"));
    for peer in [&sender, &receiver] {
        let ice = peer.property::<gst::Object>("ice-agent");
        ensure!(ice.emit_by_name::<bool>("add-local-ip-address", &[&"127.0.0.1"]));
        ice.set_property("ice-tcp", false);
        ice.property::<glib::Object>("agent")
            .set_property("upnp", false);
    }
    let transceiver: gst::Object = sender.emit_by_name("get-transceiver", &[&0]);
    transceiver.set_property("do-nack", true);
    receiver.connect("on-new-transceiver", false, |values| {
        let transceiver = values[1].get::<gst::Object>().ok()?;
        transceiver.set_property("do-nack", true);
        None
    });
    let (candidates, gathered) = std::sync::mpsc::channel();
    sender.connect("on-ice-candidate", false, move |values| {
        let _ = candidates.send(values[2].get::<String>().ok()?);
        None
    });

    sending.play();
    receiving.play();
    let pad = sender.sink_pads().remove(0);
    wait_until("caps", || Ok(pad.current_caps().is_some()))?;
    exchange("offer", &sender, &receiver)?;
    exchange("answer", &receiver, &sender)?;

    // The receiver is told of the relay alone, and the sender learns of it from its first packet.
    let candidate = gathered.recv_timeout(TIMEOUT.into())?;
    let port = candidate
        .split(' ')
        .nth(5)
        .context("the candidate has no port")?;
    relay.link.sender.store(port.parse()?, Relaxed);
    let candidate = candidate.replace(&format!(" {port} "), &format!(" {} ", relay.port));
    receiver.emit_by_name::<()>("add-ice-candidate", &[&0u32, &candidate]);
    Ok(())
}

/// Has `from` make an offer or an answer, and gives it to both peers.
fn exchange(kind: &str, from: &gst::Element, to: &gst::Element) -> Result<()> {
    let ask = |peer: &gst::Element, signal: &str, argument: glib::Value| {
        let promise = gst::Promise::new();
        peer.emit_by_name_with_values(signal, &[argument, promise.to_value()]);
        promise.wait();
        promise.get_reply().map(ToOwned::to_owned)
    };
    let no_options = None::<gst::Structure>.to_value();
    let reply = ask(from, &format!("create-{kind}"), no_options).context("no reply")?;
    let description = glib::Value::clone(reply.value(kind)?);
    ask(to, "set-remote-description", description.clone());
    ask(from, "set-local-description", description);
    Ok(())
}
