//! The PGS subtitles that the converter burns in.

#![no_main]

#[path = "../../tools/hdr-to-sdr/src/subtitles/pgs.rs"]
mod pgs;

libfuzzer_sys::fuzz_target!(init: gst::init().expect("GStreamer starts"), |data: &[u8]| {
    let mut decoder = pgs::Decoder::default();
    decoder.read(data);
    decoder.composition((1280, 720));
});
