//! Other people's drivers, played by a stand-in in front of the CPU's.

mod dma_buf;
mod quirks;
mod stand_in;

fn main() -> std::process::ExitCode {
    let _cache = quirks::use_an_empty_cache();
    stand_in::load();
    let mut suite = gst_hw_tests::Suite::start();
    quirks::add(&mut suite);
    dma_buf::add(&mut suite);
    suite.run_in_turn()
}
