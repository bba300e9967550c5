//! The headers that `hwnvdec` reads to split a stream.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| gsthw::bitstream::units::fuzz::stream(data));
