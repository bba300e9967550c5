//! What the tensors are to look like.

use gst::prelude::*;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum DataType {
    #[default]
    Uint8,
    Float16,
    Float32,
}

impl DataType {
    pub const ALL: [Self; 3] = [Self::Uint8, Self::Float16, Self::Float32];

    pub fn name(self) -> &'static str {
        match self {
            Self::Uint8 => "uint8",
            Self::Float16 => "float16",
            Self::Float32 => "float32",
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Uint8 => 1,
            Self::Float16 => 2,
            Self::Float32 => 4,
        }
    }
}

/// The names are those of `cltensor`'s properties.
pub const FITS: [&str; 3] = ["stretch", "letterbox", "crop"];
pub const LAYOUTS: [&str; 2] = ["nchw", "nhwc"];

#[derive(Clone)]
pub struct Options {
    /// Width and height.
    pub size: Option<[u32; 2]>,
    pub fit: &'static str,
    pub data_type: DataType,
    pub layout: &'static str,
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
}

impl Options {
    pub fn apply(&self, cltensor: &gst::Element, batch_size: usize) {
        let [width, height] = self.size.unwrap_or_default();
        cltensor.set_property("batch-size", batch_size as u32);
        cltensor.set_property("width", width);
        cltensor.set_property("height", height);
        cltensor.set_property_from_str("fit", self.fit);
        cltensor.set_property_from_str("dtype", self.data_type.name());
        cltensor.set_property_from_str("layout", self.layout);
        cltensor.set_property("mean", gst::Array::new(self.mean.clone()));
        cltensor.set_property("std", gst::Array::new(self.std.clone()));
    }

    /// The dimensions of one frame, outermost first.
    pub fn frame_shape(&self, [width, height]: [u32; 2]) -> [usize; 3] {
        let (width, height) = (width as usize, height as usize);
        match self.layout {
            "nhwc" => [height, width, 3],
            _ => [3, height, width],
        }
    }
}
