//! The headers that `hwnvdec` reads to split a stream.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| gst_hw_bitstream::units::fuzz::stream(data));
