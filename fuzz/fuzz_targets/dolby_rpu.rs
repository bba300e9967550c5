//! Dolby Vision RPUs whose CRC is right.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| gsthw::hdr::fuzz::rpu_body(data));
