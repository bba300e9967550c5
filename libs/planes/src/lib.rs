//! Where a raw video frame's pixels lie in its buffer.
//!
//! `gst_video_frame_map` believes a `GstVideoMeta` without checking it against the buffer's size,
//! so every element works from a [`Description`] instead.

#![forbid(unsafe_code)]

mod description;
mod shape;

pub use description::{Description, FrameError, Rect, Rows};
pub use shape::PlaneShape;
