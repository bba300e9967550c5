//! Every codec's headers, with their colour descriptions, and the choice of the pictures to decode.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| gst_hw_bitstream::units::fuzz::stream(data));
