//! What a session needs beside NVIDIA's parser, which runs on the CPU. Tests put a stand-in here.

use gst_hw_device::error::Result;
use gst_hw_device::memory::Rect;
use gst_hw_device::transfer::Frame;

use super::format::{Geometry, Support};
use super::library::sys;
use super::parser::Refusal;
use super::surfaces::Surface;
use crate::requirements::Requirements;

/// A decoder on the GPU, with its surfaces.
pub trait Decoder {
    fn geometry(&self) -> &Geometry;

    /// Changes the size, up to the geometry's largest, and keeps the references.
    fn resize(&mut self, size: (u32, u32)) -> Result<()>;

    /// Queues a picture that the parser has just described.
    fn decode(&mut self, picture: &mut sys::CUVIDPICPARAMS) -> Result<(), Refusal>;
}

/// The GPU, as the sessions of one stream see it.
pub trait Hardware {
    type Decoder: Decoder;

    /// Fails, with the reason, if it cannot decode such a stream.
    fn support(&self, requirements: &Requirements) -> Result<Support>;

    /// A decoder that serves `wanted`, and has its size.
    fn acquire(&self, wanted: Geometry) -> Result<Self::Decoder>;

    /// Takes back a decoder that met no damage and no failure, for any stream to use.
    fn release(&self, decoder: Self::Decoder);

    /// Waits until `surface` is decoded, and starts copying its `visible` part into a new frame.
    /// Also says whether the engine met an error in the picture, which not every codec tells.
    fn copy_out(
        &self,
        decoder: &mut Self::Decoder,
        surface: Surface,
        visible: Rect,
    ) -> Result<(Frame, bool)>;
}
