//! Checked access to raw video frames, and their comparison block by block.
//!
//! `mbinfodetect`, `mbinfooverlay` and `x264mbenc` share this crate. It defines no GObject type,
//! so it can be linked into several plugins.

#![forbid(unsafe_code)]

mod compare;
mod layout;
mod picture;

use gst_hw_meta::MAX_DIMENSION;
use gst_video::VideoFormat::{self, *};

pub use compare::unchanged_blocks;
pub use gst_hw_planes::{FrameError, PlaneShape, Rows};
pub use layout::{Layout, Placement};
pub use picture::{MappedFrame, OwnedPicture, Picture, Plane};

/// The formats that this crate handles.
pub const FORMATS: [VideoFormat; 21] = [
    I420, Yv12, Nv12, Nv21, Y42b, Y444, Yuy2, Uyvy, Gray8, Bgrx, Rgbx, Xrgb, Xbgr, Bgra, Rgba, Rgb,
    Bgr, I42010le, I42210le, Y44410le, P01010le,
];

/// Raw video in any of `formats`, up to the largest size that the elements take.
pub fn caps(formats: impl IntoIterator<Item = VideoFormat>) -> gst::Caps {
    let sizes = 1..=MAX_DIMENSION as i32;
    gst_video::VideoCapsBuilder::new()
        .format_list(formats)
        .width_range(sizes.clone())
        .height_range(sizes)
        .build()
}

/// Whether `buffer` is an empty gap buffer, which stands for the previous picture.
pub fn is_repeat(buffer: &gst::BufferRef) -> bool {
    buffer.size() == 0 && buffer.flags().contains(gst::BufferFlags::GAP)
}
