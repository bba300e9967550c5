//! DMA-BUFs in and out. Where the kernel gives none, memfds stand in for them.

mod driver;
mod input;
mod output;
mod peers;
mod vivid;

fn main() -> std::process::ExitCode {
    driver::load();
    let mut suite = gst_hw_tests::Suite::start();
    peers::provide_a_heap();
    input::add(&mut suite);
    output::add(&mut suite);
    vivid::add(&mut suite);
    suite.run_in_turn()
}
