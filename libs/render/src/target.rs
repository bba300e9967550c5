//! A view to write into: a frame, or a slice of a larger allocation.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use cl3::command_queue::enqueue_fill_buffer;
use gst_hw_device::Device;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::{Access, Block};
use gst_hw_device::opencl::CommandQueue;
use gst_hw_device::transfer::{Engine, Frame};
use gst_hw_meta::MAX_DIMENSION;

use crate::image::{Component, Image, Packing};
use crate::kernel::VECTOR_ALIGNMENT;
use crate::{Siting, is_readable};

/// The widest store of any device, in bytes.
const WIDEST_STORE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Uint8,
    Float16,
    Float32,
}

impl Element {
    pub fn bytes(self) -> usize {
        match self {
            Self::Uint8 => 1,
            Self::Float16 => 2,
            Self::Float32 => 4,
        }
    }
}

/// An array of red, green and blue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tensor {
    /// Width and height.
    pub size: [u32; 2],
    pub element: Element,
    /// The bytes from one channel, row and column to the next. Either the columns or the channels
    /// must follow each other with no gap.
    pub strides: [usize; 3],
    /// Floats go from 0 to 1, before `mean` is subtracted and they are divided by `std`.
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

/// All of a target that a program depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Form {
    pub image: Image,
    /// Whether the target starts at a multiple of any vector's size.
    pub is_aligned: bool,
    /// Whether a row's padding may be written, so that no store needs to stop short.
    pub is_padded: bool,
    /// For floats, the factor and the term that make them of each component's 8-bit codes.
    pub scaling: Option<[[f32; 3]; 2]>,
}

/// Every sample lies within the block.
pub struct Target {
    pub(crate) block: Arc<Block>,
    /// Where the image's offsets count from.
    pub(crate) start: u64,
    pub(crate) form: Form,
}

impl Target {
    /// All of `frame`, which must be 4:2:0 or not subsampled, with nothing but colour in its pixels
    /// or a fourth byte.
    pub fn frame(frame: &Frame, siting: Siting) -> Result<Self> {
        let layout = frame.layout();
        let refusal = || Error::BadFrame(format!("{} frames cannot be written", layout.format));
        if !is_readable(layout.format) {
            return Err(refusal());
        }
        let image = Image::of(layout, layout.whole(), siting);
        let [first, second, _] = image.packings;
        let is_plain = first.pitch as u32 == first.bytes || first.bytes == 1;
        if image.is_gray || second.half[0] != second.half[1] || !is_plain {
            return Err(refusal());
        }
        let is_aligned = |place: usize| place.is_multiple_of(WIDEST_STORE);
        let mut planes = layout.planes.iter();
        let is_padded = planes.all(|plane| is_aligned(plane.offset | plane.stride))
            && layout.size() <= frame.block().size();
        Ok(Self {
            block: frame.block().clone(),
            start: 0,
            form: Form {
                image,
                is_aligned: true,
                is_padded,
                scaling: None,
            },
        })
    }

    /// The tensor that starts `offset` bytes into `block`. No byte around its elements is touched.
    pub fn tensor(block: &Arc<Block>, offset: usize, tensor: &Tensor) -> Result<Self> {
        let form = tensor.form(offset)?;
        if offset.saturating_add(tensor.bytes()) > block.size() {
            return Err(Error::Settings(format!(
                "{tensor:?} at byte {offset} does not fit {} bytes",
                block.size()
            )));
        }
        Ok(Self {
            block: block.clone(),
            start: offset as u64,
            form,
        })
    }
}

impl Tensor {
    /// From its first byte to its last.
    pub fn bytes(&self) -> usize {
        let ([channel, row, column], [width, height]) = (self.strides, self.size);
        2 * channel
            + (height as usize - 1) * row
            + (width as usize - 1) * column
            + self.element.bytes()
    }

    /// Its form when it starts `offset` bytes into an allocation.
    pub(crate) fn form(&self, offset: usize) -> Result<Form> {
        let (bytes, [channel, row, column]) = (self.element.bytes(), self.strides);
        let is_interleaved = channel == bytes && column == 3 * bytes;
        let is_sized = |side| (1..=MAX_DIMENSION).contains(&side);
        let is_possible = self.size.into_iter().all(is_sized)
            && (is_interleaved || column == bytes)
            && channel.max(row) < i32::MAX as usize
            && row >= self.size[0] as usize * column;
        if !is_possible {
            return Err(Error::Settings(format!("{self:?} cannot be written")));
        }
        let image = Image {
            packings: from_fn(|c| Packing {
                plane: if is_interleaved { 0 } else { c as u32 },
                bytes: bytes as u32,
                pitch: column as i32,
                at: if is_interleaved { c * bytes } else { 0 } as u32,
                half: [false; 2],
            }),
            components: from_fn(|c| Component {
                offset: if is_interleaved { 0 } else { c * channel } as u32,
                stride: row as i32,
                size: self.size,
            }),
            turned: false,
            chroma_origin: [0.0; 2],
            depth: 8,
            shift: 0,
            is_gray: false,
        };
        let gain = self.std.map(|std| 1.0 / (255.0 * std));
        let bias = from_fn(|c| -self.mean[c] / self.std[c]);
        Ok(Form {
            image,
            is_aligned: offset.is_multiple_of(VECTOR_ALIGNMENT as usize),
            is_padded: false,
            scaling: (self.element != Element::Uint8).then_some([gain, bias]),
        })
    }
}

/// Starts setting these bytes of `block` to zero.
pub fn clear(
    engine: &mut Engine,
    device: &Arc<Device>,
    block: &Arc<Block>,
    bytes: Range<usize>,
) -> Result<()> {
    let mut work = engine.work(device)?;
    let buffer = work.buffer(block, Access::Write)?.as_ptr();
    let queue: &mut CommandQueue = work.native_queue().expect("the device is OpenCL's");
    // SAFETY: the driver copies the pattern, and refuses a range that leaves the buffer.
    queue.enqueue("clEnqueueFillBuffer", |queue, count, events| unsafe {
        let zero = std::ptr::from_ref(&0u8).cast();
        enqueue_fill_buffer(
            queue,
            buffer,
            zero,
            1,
            bytes.start,
            bytes.len(),
            count,
            events,
        )
    })?;
    work.finish().map(drop)
}
