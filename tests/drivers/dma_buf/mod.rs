//! DMA-BUFs in and out. Where the kernel gives none, memfds stand in for them.

mod input;
mod output;
mod peers;
mod vivid;

pub fn add(suite: &mut gst_hw_tests::Suite) {
    peers::provide_a_heap();
    input::add(suite);
    output::add(suite);
    vivid::add(suite);
}
