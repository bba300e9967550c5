//! Resizes the source before it is drawn.

mod filter;

use std::array::from_fn;

use bytemuck::{Pod, Zeroable};
use gst_hw_device::MemoryHandle;
use gst_hw_device::error::Result;

use self::filter::{Samples, Taps};
use crate::Orientation;
use crate::image::Image;
use crate::kernel::{Arguments, Listing, Processor, Table};

/// A CPU takes this many taps along a row at a time.
const CPU_TAP_GROUP: usize = 8;
/// Programs are built for rows of this many samples, or of a power of two above it.
const SHORTEST_LINE: u32 = 4096;

/// As in `resample.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Filter {
    starts: u32,
    weights: u32,
    taps: u32,
}

/// All filters of a frame, as the kernels read them.
#[derive(Default)]
struct Tables(Vec<u32>);

impl Tables {
    /// Adds `count` zeros, and gives their place. The kernel may load them as aligned vectors.
    fn reserve(&mut self, count: usize) -> usize {
        let start = self.0.len().next_multiple_of(16);
        self.0.resize(start + count, 0);
        start
    }

    /// Adds a filter over `inputs` samples. Its weights lie `lanes` outputs at a time, within those
    /// `group` taps at a time, and within those output by output. Both are padded with zeros.
    fn add(
        &mut self,
        filter: &[Taps],
        inputs: u32,
        gain: f64,
        lanes: usize,
        group: usize,
    ) -> Filter {
        let longest = filter.iter().map(|taps| taps.weights.len()).max();
        let count = longest.unwrap_or(1).next_multiple_of(group);
        let outputs = filter.len().next_multiple_of(lanes);
        let (starts, weights) = (self.reserve(outputs), self.reserve(outputs * count));
        for (output, taps) in filter.iter().enumerate() {
            let start = taps.start.min((inputs as usize).saturating_sub(count));
            self.0[starts + output] = start as u32;
            let (vector, lane) = (output / lanes * lanes * count, output % lanes * group);
            for (weight, tap) in taps.weights.iter().zip(taps.start - start..) {
                let at = vector + tap / group * group * lanes + lane + tap % group;
                self.0[weights + at] = ((weight * gain) as f32).to_bits();
            }
        }
        Filter {
            starts: starts as u32,
            weights: weights as u32,
            taps: count as u32,
        }
    }
}

/// The filters from one image to another.
pub struct Resampler {
    vertical: [Filter; 3],
    horizontal: [Filter; 3],
    tables: Table,
    line_length: u32,
    /// Whether a CPU can pick each tap of a vector of outputs from two vectors of inputs.
    taps_are_near: bool,
    /// The result, which still has the source's orientation.
    pub scaled: Image,
}

impl Resampler {
    /// Once in `orientation`, the result has this `size`, and the chroma grid of `target` if both
    /// sides have one. The fields of an `interlaced` source are kept apart.
    pub fn new(
        processor: &Processor,
        (source, interlaced): (&Image, bool),
        orientation: Orientation,
        (target, size): (&Image, [u32; 2]),
    ) -> Result<Self> {
        // Chroma of full resolution may be green and blue, which must not be subsampled.
        let is_subsampled = source.is_subsampled() && target.is_subsampled();
        let mut scaled = source.resized(orientation.axes(size), is_subsampled);
        if is_subsampled {
            let mut upright = scaled.oriented(orientation);
            upright.chroma_origin = target.chroma_origin;
            scaled.chroma_origin = upright.oriented(orientation.inverse()).chroma_origin;
        }

        let mut tables = Tables::default();
        let filter = |component, axis, fields| {
            let from = Samples::of(source, component, axis);
            let to = Samples::of(&scaled, component, axis);
            (filter::filter(from, to, fields), from.count)
        };
        let vertical = from_fn(|component| {
            let (filter, inputs) = filter(component, 1, 1 + i64::from(interlaced));
            let gain = f64::from(1 << (scaled.shift - source.shift));
            tables.add(&filter, inputs, gain, 1, 1)
        });
        let along_rows: [_; 3] = from_fn(|component| filter(component, 0, 1));
        let lanes = processor.lanes() as usize;
        let spread = |vector: &[Taps]| vector[vector.len() - 1].start - vector[0].start;
        let taps_are_near = processor.is_cpu()
            && (along_rows.iter()).all(|(filter, _)| {
                filter
                    .chunks(lanes)
                    .all(|vector| spread(vector) < 2 * lanes)
            });
        let horizontal = along_rows.map(|(filter, inputs)| {
            let (outputs, taps) = match (processor.is_cpu(), taps_are_near) {
                (true, true) => (lanes, 1),
                (true, false) => (lanes, CPU_TAP_GROUP),
                (false, _) => (filter.len().next_multiple_of(lanes), 1),
            };
            tables.add(&filter, inputs, 1.0, outputs, taps)
        });
        Ok(Self {
            vertical,
            horizontal,
            tables: Table::new(processor, &tables.0)?,
            line_length: source.size()[0].next_power_of_two().max(SHORTEST_LINE),
            taps_are_near,
            scaled,
        })
    }

    pub fn add_to(&self, listing: &mut Listing) {
        listing.define("LINE_LENGTH", self.line_length);
        listing.flag("TAPS_ARE_NEAR", self.taps_are_near);
        listing.include(include_str!("resample.cl"));
    }

    /// The rows to make, of all components.
    pub fn rows(&self) -> u32 {
        self.scaled.components.iter().map(|c| c.size[1]).sum()
    }

    /// `scaled` is the buffer for the result.
    pub fn add_arguments(&self, scaled: MemoryHandle, arguments: &mut Arguments) {
        arguments.buffer(scaled).value(&self.scaled.components);
        arguments.value(&self.vertical).value(&self.horizontal);
        arguments.buffer(self.tables.handle());
    }
}
