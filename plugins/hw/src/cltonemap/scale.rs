//! Resizes a frame before it is mapped, with `scale.cl`.

use std::array::from_fn;

use bytemuck::{Pod, Zeroable};

use super::kernel::{Defines, Kernel, Processor, Table, arg};
use super::planes::{Image, Layout};
use crate::device::opencl::CommandQueue;
use crate::device::{Buffer, Device};
use crate::error::Result;

/// `scale_rows` takes this many taps at a time.
const TAP_GROUP: usize = 8;

/// Where one component's samples lie along one axis, in pixels.
#[derive(Clone, Copy)]
struct Samples {
    count: u32,
    first: f64,
    spacing: f64,
    /// The picture's size.
    pixels: f64,
}

impl Samples {
    fn of(image: &Image, component: usize, axis: usize) -> Self {
        let is_half = image.layouts[component].half[axis];
        Self {
            count: image.planes[component].size[axis],
            first: if is_half {
                image.chroma_origin[axis].into()
            } else {
                0.0
            },
            spacing: if is_half { 2.0 } else { 1.0 },
            pixels: image.size()[axis].into(),
        }
    }
}

/// The weights that make one output sample, and the input sample that the first applies to.
struct Taps {
    start: usize,
    weights: Vec<f64>,
}

fn catmull_rom(distance: f64) -> f64 {
    match distance.abs() {
        x @ ..1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x @ ..2.0 => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
        _ => 0.0,
    }
}

/// The filter widens as the picture shrinks, which keeps it from aliasing. With two `fields`,
/// each row is made of its own field's alone.
fn filter(from: Samples, to: Samples, fields: i64) -> Vec<Taps> {
    let fields = fields.min(from.count.into());
    let ratio = from.pixels / to.pixels;
    let width = (ratio * to.spacing / from.spacing).max(1.0) * fields as f64;
    let taps = |output: i64| {
        let pixel = (to.first + output as f64 * to.spacing + 0.5) * ratio - 0.5;
        let centre = (pixel - from.first) / from.spacing;
        // Beyond the edge, the nearest sample of the field stands in.
        let (first, last) = (output % fields, i64::from(from.count) - 1);
        let last = last - (last - first) % fields;
        let reach = (centre - 2.0 * width).ceil() as i64..=(centre + 2.0 * width).floor() as i64;
        let weighted = reach
            .filter(|input| (input - output) % fields == 0)
            .map(|input| {
                (
                    input.clamp(first, last) as usize,
                    catmull_rom((input as f64 - centre) / width),
                )
            })
            .filter(|&(_, weight)| weight != 0.0);
        let start = weighted.clone().next().map_or(0, |(input, _)| input);
        let sum: f64 = weighted.clone().map(|(_, weight)| weight).sum();
        let mut weights = Vec::new();
        for (input, weight) in weighted {
            weights.resize(input - start + 1, 0.0);
            weights[input - start] += weight / sum;
        }
        Taps { start, weights }
    };
    (0..to.count.into()).map(taps).collect()
}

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
struct Tables {
    starts: Vec<u32>,
    weights: Vec<f32>,
}

impl Tables {
    /// Adds a filter over `inputs` samples, for a kernel that makes `lanes` outputs at once and
    /// takes `group` taps at a time.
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
        // The kernels load weights as aligned vectors.
        self.weights
            .resize(self.weights.len().next_multiple_of(16), 0.0);
        let (starts, weights) = (self.starts.len(), self.weights.len());
        let outputs = filter.len().next_multiple_of(lanes);
        self.starts.resize(starts + outputs, 0);
        self.weights.resize(weights + outputs * count, 0.0);
        for (output, taps) in filter.iter().enumerate() {
            let start = taps.start.min((inputs as usize).saturating_sub(count));
            self.starts[starts + output] = start as u32;
            let (vector, lane) = (output / lanes * lanes * count, output % lanes * group);
            for (weight, tap) in taps.weights.iter().zip(taps.start - start..) {
                let at = vector + tap / group * group * lanes + lane + tap % group;
                self.weights[weights + at] = (weight * gain) as f32;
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

pub struct Kernels {
    columns: Kernel,
    rows: Kernel,
}

impl Kernels {
    pub fn new(processor: &Processor, layouts: [Layout; 3], aligned: bool) -> Result<Self> {
        let mut defines = Defines::default();
        for (component, layout) in layouts.iter().enumerate() {
            defines.set(format_args!("IN_{component}"), layout);
        }
        let program = processor.build(defines, aligned, &[include_str!("kernels/scale.cl")])?;
        Ok(Self {
            columns: Kernel::new(&program, "scale_columns")?,
            rows: Kernel::new(&program, "scale_rows")?,
        })
    }
}

struct Pass {
    filters: [Filter; 3],
    output: Image,
    _memory: Buffer,
}

impl Pass {
    fn new(device: &Device, filters: [Filter; 3], (output, size): (Image, usize)) -> Result<Self> {
        let memory = device.allocate(size)?;
        Ok(Self {
            filters,
            output: Image {
                mem: memory.handle,
                ..output
            },
            _memory: memory,
        })
    }
}

pub struct Scaler {
    pub job: Job,
    processor: Processor,
    passes: [Pass; 2],
    starts: Table,
    weights: Table,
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
        scaled.chroma_origin = if is_half {
            target.chroma_origin
        } else {
            [0.0; 2]
        };
        scaled.shift = 16 - job.depth;

        let mut tables = Tables::default();
        let mut add = |axis: usize, fields, gain, lanes, group| {
            from_fn(|c| {
                let from = Samples::of(source, c, axis);
                let filter = filter(from, Samples::of(&scaled, c, axis), fields);
                tables.add(&filter, from.count, gain, lanes, group)
            })
        };
        let gain = f64::from(1 << (scaled.shift - source.shift));
        let down = add(1, 1 + i64::from(job.interlaced), gain, 1, 1);
        let across = add(0, 1, 1.0, processor.lanes as usize, TAP_GROUP);
        let between = from_fn(|c| {
            [
                source.planes[c].size[0].max(across[c].taps),
                scaled.planes[c].size[1],
            ]
        });
        Ok(Self {
            job,
            passes: [
                Pass::new(device, down, Image::planar(between, [[false; 2]; 3]))?,
                Pass::new(device, across, (scaled, size))?,
            ],
            starts: processor.table(&tables.starts)?,
            weights: processor.table(&tables.weights)?,
            processor,
        })
    }

    /// Enqueues the scaling, and gives its result, which holds until the next call.
    ///
    /// # Safety
    ///
    /// `source` must be true of its buffer, and be what the job and the kernels were made for.
    pub unsafe fn run(
        &self,
        queue: &mut CommandQueue,
        kernels: &mut Kernels,
        source: Image,
    ) -> Result<Image> {
        let (starts, weights) = (self.starts.handle(), self.weights.handle());
        let mut input = source;
        let lanes = self.processor.lanes;
        let kernels = [
            (&mut kernels.columns, 2 * lanes),
            (&mut kernels.rows, lanes),
        ];
        for (pass, (kernel, run)) in self.passes.iter().zip(kernels) {
            let output = &pass.output;
            let widest = output
                .planes
                .iter()
                .fold(0, |widest, plane| plane.size[0].max(widest));
            let grid = self
                .processor
                .grid(widest.div_ceil(run), output.size()[1], 3);
            let arguments = [
                arg(&input.mem),
                arg(&input.planes),
                arg(&output.mem),
                arg(&output.planes),
                arg(&pass.filters),
                arg(&starts),
                arg(&weights),
            ];
            // SAFETY: `new` sized each pass's memory and tables for these planes.
            unsafe { kernel.launch(queue, grid, &arguments)? };
            input = *output;
        }
        Ok(input)
    }
}
