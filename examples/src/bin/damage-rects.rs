//! Tells `x264mbenc` what changed through damage rectangles, and prints what it skipped.
//!
//! A square crosses a still background, as a cursor crosses a desktop.

use anyhow::{Context, Result, bail};
use gst::prelude::*;
use gst_hw_meta::mb_info::{BlockMap, Grid, MbFeedback, MbInfo, Rect};

const WIDTH: usize = 640;
const HEIGHT: usize = 360;
const SIDE: usize = 24;
const FRAMES: u64 = 20;

fn main() -> Result<()> {
    gst::init()?;
    gstx264mb::plugin_register_static()?;

    let info =
        gst_video::VideoInfo::builder(gst_video::VideoFormat::Bgrx, WIDTH as u32, HEIGHT as u32)
            .fps((30, 1))
            .build()?;
    let source = gst_app::AppSrc::builder()
        .caps(&info.to_caps()?)
        .format(gst::Format::Time)
        .build();
    let encoder = gst::ElementFactory::make("x264mbenc")
        .property_from_str("mb-info", "trust")
        .property_from_str("pass", "quant")
        .build()?;
    let sink = gst_app::AppSink::builder().sync(false).build();
    let pipeline = gst::Pipeline::new();
    let elements = [source.upcast_ref(), &encoder, sink.upcast_ref()];
    pipeline.add_many(elements)?;
    gst::Element::link_many(elements)?;

    pipeline.set_state(gst::State::Playing)?;
    let result = stream(&source, &sink);
    pipeline.set_state(gst::State::Null)?;
    result?;
    println!("{}", encoder.property::<gst::Structure>("stats"));
    Ok(())
}

fn stream(source: &gst_app::AppSrc, sink: &gst_app::AppSink) -> Result<()> {
    let grid = Grid::macroblocks(WIDTH as u32, HEIGHT as u32)?;
    for frame in 0..FRAMES {
        let previous = frame.checked_sub(1);
        let damage = [square(previous.unwrap_or(frame)), square(frame)];

        let mut buffer = gst::Buffer::from_mut_slice(draw(square(frame)));
        let fields = buffer.make_mut();
        fields.set_pts(gst::ClockTime::SECOND * frame / 30);
        MbInfo {
            frame,
            since: previous,
            unchanged: BlockMap::outside(grid, damage),
        }
        .attach(fields);
        source.push_buffer(buffer)?;

        // Each frame comes out before the next goes in.
        let Some(sample) = sink.try_pull_sample(gst::ClockTime::from_seconds(10)) else {
            bail!("frame {frame} did not come out of the encoder");
        };
        let encoded = sample.buffer().context("the sample has no buffer")?;
        let feedback = MbFeedback::from_buffer(encoded)?.context("the frame has no feedback")?;
        println!(
            "frame {frame:2}: {:5} bytes, {:3} of {} blocks hinted, {:3} skipped",
            encoded.size(),
            feedback.hinted.count(),
            grid.blocks(),
            feedback.skipped.count(),
        );
    }
    Ok(())
}

fn square(frame: u64) -> Rect {
    Rect {
        x: 20 + 10 * frame as i32,
        y: 100,
        width: SIDE as i32,
        height: SIDE as i32,
    }
}

fn draw(square: Rect) -> Vec<u8> {
    let background = |index| [(index % WIDTH / 3) as u8, (index / WIDTH / 2) as u8, 60, 0];
    let mut pixels: Vec<u8> = (0..WIDTH * HEIGHT).flat_map(background).collect();
    for row in pixels
        .chunks_mut(WIDTH * 4)
        .skip(square.y as usize)
        .take(SIDE)
    {
        row[square.x as usize * 4..][..SIDE * 4].fill(255);
    }
    pixels
}
