//! All that `hdrparse` reads: NAL units, OBUs, SEI messages, HDR10+ and Dolby Vision.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| gsthw::hdr::fuzz::stream(data));
