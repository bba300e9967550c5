//! `cltonemap`, and what its tests share.

mod accuracy;
mod geometry;
mod hdr_out;
pub mod model;
mod negotiation;
mod overlays;
pub mod placing;
mod scenes;

use gst::prelude::*;
use gst_hw_color::transfer::pq;
use gst_hw_color::{
    Coding, Conversion, Curve, Mode, Primaries, Rgb, Scene, Space, ToneMap, Transfer,
};
use gst_hw_tests::codes::{Codes, distance, grid};
use gst_hw_tests::reference::{HDR10, SDR10, USUAL_SCENE, conversion, hdr10, with_depth};
use gst_hw_tests::{Picture, Suite, TestDevice, element_of};
use gst_video::{VideoFormat, VideoFormatInfo};

use crate::rig::Rig;

pub fn add(suite: &mut Suite) {
    accuracy::add(suite);
    geometry::add(suite);
    hdr_out::add(suite);
    negotiation::add(suite);
    overlays::add(suite);
    placing::add(suite);
    scenes::add(suite);
}

const PQ: &str = "colorimetry=bt2100-pq";
/// Settings under which each pixel depends on nothing but itself.
const PLAIN: &str = "peak-detect=false dither=none";
const P010: VideoFormat = VideoFormat::P01010le;
