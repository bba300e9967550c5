//! Resizes a frame before it is mapped, with `scale.cl`.

use std::array::from_fn;

use bytemuck::{Pod, Zeroable};

use super::kernel::{Defines, Kernel, Processor, Table, arg};
use super::planes::{Image, Layout};
use super::reading::{self, Reading};
use super::resample::{self, Samples, Taps};
use super::tone::Adaptation;
use gst_hw_device::error::Result;
use gst_hw_device::opencl::CommandQueue;
use gst_hw_device::{Buffer, Device};

/// A CPU takes this many taps along a row at a time.
const CPU_TAP_GROUP: usize = 8;
/// Programs are built for rows of this many samples, or of a power of two above it.
const SHORTEST_ROW: u32 = 4096;

/// As in `scale.cl`.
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

/// What a [`Scaler`] is made for.
#[derive(Clone, Copy, PartialEq)]
pub struct Job {
    source: Image,
    target: Image,
    depth: u32,
    interlaced: bool,
}

impl Job {
    /// From `source`, whose codes have `depth` bits, to the size and chroma grid of `target`.
    pub fn new(source: &Image, target: &Image, depth: u32, interlaced: bool) -> Self {
        // Where the frames lie does not matter, so a crop may move without new filters.
        let [source, target] = [source, target].map(|image| {
            let mut image = Image { mem: 0, ..*image };
            image
                .planes
                .iter_mut()
                .for_each(|plane| (plane.offset, plane.stride) = (0, 0));
            image
        });
        Self {
            source,
            target,
            depth,
            interlaced,
        }
    }
}

/// All that a program of `scale.cl` depends on.
#[derive(PartialEq)]
pub struct Variant {
    layouts: [Layout; 3],
    aligned: bool,
    longest_row: u32,
    /// How the source is measured, if it is.
    reading: Option<Reading>,
}

impl Variant {
    pub fn new(source: &Image, reading: Option<Reading>) -> Self {
        Self {
            layouts: source.layouts,
            aligned: source.is_aligned(),
            longest_row: source.size()[0].next_power_of_two().max(SHORTEST_ROW),
            reading,
        }
    }

    pub fn build(&self, processor: &Processor) -> Result<Kernel> {
        let mut defines = Defines::default();
        defines.flag("SCALES", true);
        defines.set("ROW", self.longest_row);
        let mut sources = vec![include_str!("kernels/scale.cl")];
        match &self.reading {
            Some(reading) => {
                reading.define(&mut defines);
                sources.splice(..0, Reading::SOURCES);
            }
            None => reading::define_layouts(&mut defines, &self.layouts),
        }
        let program = processor.build(defines, self.aligned, &sources)?;
        Kernel::new(&program, "scale")
    }
}

pub struct Scaler {
    pub job: Job,
    processor: Processor,
    vertical: [Filter; 3],
    horizontal: [Filter; 3],
    tables: Table,
    /// Holds the result of the last run.
    pub scaled: Image,
    _memory: Buffer,
}

impl Scaler {
    pub fn new(device: &Device, processor: Processor, job: Job) -> Result<Self> {
        let (source, target) = (&job.source, &job.target);
        // Chroma of full resolution may be green and blue, which must not be subsampled.
        let is_half = source.layouts[1].half[0] && target.layouts[1].half[0];
        let grid = |component| if is_half { component } else { 0 };
        let (mut scaled, size) = Image::planar(
            from_fn(|c| target.planes[grid(c)].size),
            from_fn(|c| target.layouts[grid(c)].half),
        );
        let memory = device.allocate(size)?;
        scaled.mem = memory.handle().0;
        scaled.chroma_origin = if is_half {
            target.chroma_origin
        } else {
            [0.0; 2]
        };
        scaled.shift = 16 - job.depth;

        let mut tables = Tables::default();
        let filter = |component, axis, fields| {
            let from = Samples::of(source, component, axis);
            (
                resample::filter(from, Samples::of(&scaled, component, axis), fields),
                from.count,
            )
        };
        let vertical = from_fn(|component| {
            let (filter, inputs) = filter(component, 1, 1 + i64::from(job.interlaced));
            let gain = f64::from(1 << (scaled.shift - source.shift));
            tables.add(&filter, inputs, gain, 1, 1)
        });
        let horizontal = from_fn(|component| {
            let (filter, inputs) = filter(component, 0, 1);
            let lanes = processor.lanes as usize;
            if processor.is_cpu {
                tables.add(&filter, inputs, 1.0, lanes, CPU_TAP_GROUP)
            } else {
                tables.add(
                    &filter,
                    inputs,
                    1.0,
                    filter.len().next_multiple_of(lanes),
                    1,
                )
            }
        });
        Ok(Self {
            job,
            vertical,
            horizontal,
            tables: processor.table(&tables.0)?,
            scaled,
            _memory: memory,
            processor,
        })
    }

    /// Enqueues the scaling. Given the last five arguments of `adapt`, it does that work too.
    ///
    /// # Safety
    ///
    /// `source` must be true of its buffer, and be what the job and the kernel were made for.
    /// The kernel's variant must have a reading exactly if `adapting` is given.
    pub unsafe fn run(
        &self,
        queue: &mut CommandQueue,
        kernel: &mut Kernel,
        source: &Image,
        adapting: Option<&[&[u8]; 5]>,
    ) -> Result<()> {
        let rows = self.scaled.planes.iter().map(|plane| plane.size[1]);
        let groups = self.processor.shares(rows.sum()) + adapting.map_or(0, |_| Adaptation::GROUPS);
        let tables = self.tables.handle();
        let arguments = [
            arg(&source.mem),
            arg(&source.planes),
            arg(&self.scaled.mem),
            arg(&self.scaled.planes),
            arg(&self.vertical),
            arg(&self.horizontal),
            arg(&tables),
        ];
        let arguments = [&arguments[..], adapting.map_or(&[], |rest| rest)].concat();
        // SAFETY: `new` sized the memory and the tables for these planes.
        unsafe { kernel.launch(queue, self.processor.groups(groups), &arguments) }
    }
}
