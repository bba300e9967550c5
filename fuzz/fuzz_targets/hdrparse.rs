//! The HDR metadata that `hdrparse` reads: NAL units, OBUs, SEI messages, HDR10+ and Dolby Vision.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| gst_hw_bitstream::hdr::fuzz::stream(data));
