//! The part of each frame that is shown, and the size of the output.

use anyhow::{Result, ensure};
use gst::prelude::*;
use gst_hw_container::{Picture, Rectangle};
use gst_video::VideoOrientationMethod;

use crate::elements::{self, child, on_caps, sink_pad};
use crate::runner::check;

pub const LARGEST_SIDE: u32 = gst_hw_meta::MAX_DIMENSION;
/// H.264's macroblock, and the least that x264 encodes.
pub const SMALLEST_SIDE: u32 = 16;
const DEVICE_FRAMES: &str = "video/x-raw(memory:HwCuda); video/x-raw(memory:HwOpenCL)";

pub fn frame_size(caps: &gst::StructureRef) -> Option<(u32, u32)> {
    let side = |name| u32::try_from(caps.get::<i32>(name).ok()?).ok();
    side("width").zip(side("height"))
}

/// Sets a video branch's crop, turn and size.
pub fn frame(branch: &gst::Bin, picture: Picture, rows: Option<u32>) {
    let (tonemap, size, turn) = (
        child(branch, "tonemap"),
        child(branch, "size"),
        picture.turn,
    );
    tonemap.set_property("video-direction", turn);
    // Many players cannot follow a change of size, so later frames are fitted into the first.
    on_caps(&sink_pad(&tonemap), move |pad, caps| {
        if !pad.has_current_caps() {
            let caps = output_caps(caps, turn, rows);
            check(pad, caps.map(|caps| size.set_property("caps", caps)));
        }
    });

    // `videocrop` claims every format, but in system memory fails on those that it cannot copy.
    let cropper = child(branch, "crop");
    let mut copied = sink_pad(&cropper).pad_template_caps();
    copied.truncate();
    let mut croppable: gst::Caps = DEVICE_FRAMES.parse().expect("the caps are well formed");
    croppable.merge(copied);
    child(branch, "croppable").set_property("caps", croppable);
    crop(&cropper, branch, picture);
}

/// Sets `videocrop` for each size of frame.
fn crop(crop: &gst::Element, branch: &gst::Bin, picture: Picture) {
    let branch = branch.downgrade();
    on_caps(&sink_pad(crop), move |pad, caps| {
        let (Some((width, height)), Some(crop)) = (frame_size(caps), pad.parent_element()) else {
            return;
        };
        let decoder = branch.upgrade().as_ref().and_then(elements::video_decoder);
        let shown = shown_part(
            (width, height),
            decoder.and_then(|made| coded_size(&made)),
            &picture,
        );
        for (side, margin) in [
            ("left", shown.x),
            ("top", shown.y),
            ("right", width - shown.x - shown.width),
            ("bottom", height - shown.y - shown.height),
        ] {
            crop.set_property(side, margin as i32);
        }
    });
}

/// The size that an H.264 or HEVC stream states, after its own crop.
fn coded_size(decoder: &gst::Element) -> Option<(u32, u32)> {
    let caps = sink_pad(decoder).current_caps()?;
    let can_crop = matches!(elements::media_type(&caps), "video/x-h264" | "video/x-h265");
    frame_size(caps.structure(0).filter(|_| can_crop)?)
}

fn shown_part(size: (u32, u32), coded: Option<(u32, u32)>, picture: &Picture) -> Rectangle {
    let mut shown = picture.shown_part(size, coded);
    // 4:2:0 has no odd sizes. Losing the last row or column keeps the rest sharp.
    for side in [&mut shown.width, &mut shown.height] {
        *side = (*side & !1).max(1);
    }
    shown
}

/// The output's size and the shape of its pixels, from the caps of the first picture.
fn output_caps(
    first: &gst::StructureRef,
    turn: VideoOrientationMethod,
    rows: Option<u32>,
) -> Result<gst::Caps> {
    use VideoOrientationMethod::{_90l, _90r, UlLr, UrLl};

    let (mut width, mut height) = frame_size(first).unwrap_or_default();
    let mut shape = first
        .get("pixel-aspect-ratio")
        .unwrap_or(gst::Fraction::from(1));
    if matches!(turn, _90l | _90r | UlLr | UrLl) {
        (width, height) = (height, width);
        shape = gst::Fraction::new(shape.denom(), shape.numer().max(1));
    }
    if let Some(rows) = rows {
        let stretch = f64::from(shape.numer()) / f64::from(shape.denom());
        let columns = f64::from(rows) * stretch * f64::from(width) / f64::from(height);
        (width, height, shape) = (((columns / 2.0).round() * 2.0) as u32, rows, 1.into());
        ensure!(
            width <= LARGEST_SIDE,
            "--height {rows} makes it {width} wide, and the limit is {LARGEST_SIDE}"
        );
    }
    Ok(gst::Caps::builder("video/x-raw")
        .any_features()
        .field("width", width.max(SMALLEST_SIDE) as i32)
        .field("height", height.max(SMALLEST_SIDE) as i32)
        .field("pixel-aspect-ratio", shape)
        .build())
}
