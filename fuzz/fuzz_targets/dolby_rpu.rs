//! Dolby Vision RPUs whose CRC is right.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| gst_hw_bitstream::hdr::fuzz::rpu_body(data));
