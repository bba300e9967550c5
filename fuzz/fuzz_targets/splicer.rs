//! All that `x264mbenc` reads of x264's output: parameter sets and slice headers.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| drop(gstx264mb::fuzz(data)));
