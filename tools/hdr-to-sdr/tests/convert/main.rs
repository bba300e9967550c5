//! Runs the converter as a user does. FFmpeg makes the inputs and reads the outputs.

mod batches;
mod clips;
mod failures;
mod folder;
mod framing;
mod lengths;
mod options;
mod pictures;
mod sound;
mod subtitles;
mod tags;
mod tracks;

fn main() -> std::process::ExitCode {
    let mut suite = gst_hw_tests::Suite::start();
    pictures::add(&mut suite);
    tags::add(&mut suite);
    tracks::add(&mut suite);
    framing::add(&mut suite);
    sound::add(&mut suite);
    lengths::add(&mut suite);
    options::add(&mut suite);
    subtitles::add(&mut suite);
    batches::add(&mut suite);
    failures::add(&mut suite);
    suite.run()
}
