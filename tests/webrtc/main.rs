//! Typing on a desktop, seen over WebRTC in Chromium and through a second `webrtcbin`.
//!
//! Every socket that these tests open, and every packet that they send, is on loopback.

mod browser;
mod chromium;
mod peers;
mod relay;
mod typist;

use libtest_mimic::{Arguments, Trial};

/// One packet in so many is dropped.
const LOSS: Option<u64> = Some(50);

fn main() -> std::process::ExitCode {
    gst_hw_tests::init();
    gstmbinfo::plugin_register_static().expect("the plugin registers");
    gstx264mb::plugin_register_static().expect("the plugin registers");

    const IDLE: &str = "max-idle-interval=1000";
    // Here the encoder cannot see that it feeds RTP, so it does leave frames out.
    const HIDDEN_IDLE: &str = "max-idle-interval=1000 ! proxysink name=out proxysrc name=in";
    type Test = fn() -> anyhow::Result<()>;
    #[rustfmt::skip]
    let tests: [(&str, Test); 7] = [
        ("chromium_shows_every_key", || browser::shows_every_key(None)),
        ("chromium_shows_every_key_despite_loss", || browser::shows_every_key(LOSS)),
        ("the_example_follows_its_page", browser::the_example_follows_its_page),
        ("webrtcbin_shows_every_key", || peers::shows_every_key("", None)),
        ("webrtcbin_shows_every_key_despite_loss", || peers::shows_every_key("", LOSS)),
        ("an_idle_interval_loses_no_key", || peers::shows_every_key(IDLE, LOSS)),
        ("nor_does_it_behind_another_sink", || peers::shows_every_key(HIDDEN_IDLE, None)),
    ];
    let mut arguments = Arguments::from_args();
    // They spend their time waiting.
    arguments.test_threads.get_or_insert(tests.len());
    let trials = tests.map(|(name, test)| {
        Trial::test(name, move || {
            test().map_err(|error| format!("{error:#}").into())
        })
    });
    libtest_mimic::run(&arguments, trials.into()).exit_code()
}
