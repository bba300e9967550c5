//! The headers that the converter reads: MP4, Matroska and MPEG's program stream.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| gst_hw_container::fuzz(data));
