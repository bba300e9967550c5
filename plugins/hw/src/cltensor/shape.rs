//! What a batch looks like in memory and in caps.

use gst_hw_device::error::{Error, Result};
use gst_hw_device::transfer::MemoryKind;
use gst_hw_meta::MAX_DIMENSION;
use gst_hw_render::{Element, Tensor};

use super::settings::{DataType, Order, Settings};

const MAX_BATCH_BYTES: usize = 32 << 30;
const MEDIA_TYPE: &str = "other/tensors";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub slots: usize,
    pub slot: Tensor,
    order: Order,
}

impl Shape {
    /// `picture` is the width and height that stand in for those that `settings` leave open.
    pub fn new(settings: &Settings, picture: [u32; 2]) -> Result<Self> {
        let element = match settings.data_type {
            DataType::Uint8 => Element::Uint8,
            DataType::Float16 => Element::Float16,
            DataType::Float32 => Element::Float32,
        };
        let (mean, std) = (
            channels("mean", &settings.mean, 0.0)?,
            channels("std", &settings.std, 1.0)?,
        );
        if std.contains(&0.0) {
            return Err(Error::Settings("std cannot be zero".into()));
        } else if element == Element::Uint8 && (mean, std) != ([0.0; 3], [1.0; 3]) {
            return Err(Error::Settings(
                "mean and std need dtype=float16 or float32".into(),
            ));
        }
        let size = completed(settings.size, picture);
        let (bytes, [width, height]) = (element.bytes(), size.map(|side| side as usize));
        let strides = match settings.order {
            Order::Nchw => [height * width * bytes, width * bytes, bytes],
            Order::Nhwc => [bytes, 3 * width * bytes, 3 * bytes],
        };
        let shape = Self {
            slots: settings.batch_size as usize,
            slot: Tensor {
                size,
                element,
                strides,
                mean,
                std,
            },
            order: settings.order,
        };
        if shape.bytes() > MAX_BATCH_BYTES {
            return Err(Error::Settings(format!(
                "a batch of {} frames of {width}x{height} is more than the limit of {} GiB",
                shape.slots,
                MAX_BATCH_BYTES >> 30
            )));
        }
        Ok(shape)
    }

    pub fn bytes(&self) -> usize {
        self.slots * self.slot.bytes()
    }

    /// In NNStreamer's terms, whose dimensions go from the innermost outwards.
    pub fn caps(&self, kind: MemoryKind) -> gst::Caps {
        let ([width, height], slots) = (self.slot.size, self.slots);
        let dimensions = match self.order {
            Order::Nchw => format!("{width}:{height}:3:{slots}"),
            Order::Nhwc => format!("3:{width}:{height}:{slots}"),
        };
        let types = match self.slot.element {
            Element::Uint8 => "uint8",
            Element::Float16 => "float16",
            Element::Float32 => "float32",
        };
        let mut caps = any_caps(&[kind]);
        caps.make_mut().set("dimensions", dimensions);
        caps.make_mut().set("types", types);
        caps.make_mut().set("framerate", gst::Fraction::from(0));
        caps
    }
}

/// Any batch, in each of these kinds of memory.
pub fn any_caps(kinds: &[MemoryKind]) -> gst::Caps {
    let each = |kind: &MemoryKind| {
        gst::Caps::builder(MEDIA_TYPE)
            .features([kind.feature()])
            .field("format", "static")
            .field("num_tensors", 1)
            .build()
    };
    kinds.iter().map(each).collect()
}

fn channels(property: &str, values: &[f64], usual: f32) -> Result<[f32; 3]> {
    let channels = match *values {
        [] => Some([usual; 3]),
        [all] => Some([all as f32; 3]),
        [red, green, blue] => Some([red as f32, green as f32, blue as f32]),
        _ => None,
    };
    let finite = channels.filter(|channels| channels.iter().all(|value| value.is_finite()));
    finite.ok_or_else(|| {
        Error::Settings(format!(
            "{property} takes one finite number or three, not {values:?}"
        ))
    })
}

fn completed(asked: [u32; 2], [width, height]: [u32; 2]) -> [u32; 2] {
    let scaled =
        |side: u32, to: u32, from: u32| ((side * to + from / 2) / from).clamp(1, MAX_DIMENSION);
    match asked {
        [0, 0] => [width, height],
        [0, rows] => [scaled(width, rows, height), rows],
        [columns, 0] => [columns, scaled(height, columns, width)],
        both => both,
    }
}
