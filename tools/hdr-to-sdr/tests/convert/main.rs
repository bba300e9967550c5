//! Runs the converter as a user does. FFmpeg makes the inputs and reads the outputs.

mod failures;
mod folder;
mod pictures;
mod tags;
mod tracks;

fn main() -> std::process::ExitCode {
    let mut suite = gst_hw_tests::Suite::start();
    pictures::add(&mut suite);
    tags::add(&mut suite);
    tracks::add(&mut suite);
    failures::add(&mut suite);
    suite.run()
}
