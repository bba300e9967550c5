//! What the test programs and benchmarks share.
