//! Subtitles and logos.
//!
//! They change far less often than frames do. So when they change, `compose` scales, converts and
//! stacks them on a canvas, which `draw` then blends with one multiplication for each sample.

mod strips;

use bytemuck::{Pod, Zeroable};
use glam::DAffine3;
use gst_hw_color::{Coding, Conversion, Primaries, Space, Transfer};
use gst_hw_device::MemoryHandle;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::{Route, Stats};
use gst_hw_device::opencl::CommandQueue;
use gst_hw_meta::MAX_DIMENSION;
use gst_video::{VideoFormat, VideoMeta};

pub use self::strips::{Area, Strips};
use crate::image::Image;
use crate::kernel::{Arguments, Kernel, Listing, Processor, Scratch, Table};
use crate::steps::light::{self, Rows};
use crate::steps::sample;

/// How far from the target's corner an overlay may lie or reach.
const FARTHEST: i32 = 16 * MAX_DIMENSION as i32;

/// A rectangle of SDR graphics.
#[derive(Clone, Debug)]
pub struct Overlay {
    /// BGRA, with a `GstVideoMeta`. It is uploaded again only when it is another buffer.
    pub pixels: gst::Buffer,
    pub premultiplied: bool,
    /// A factor on all of its alpha.
    pub alpha: f32,
    /// What it is scaled to.
    pub area: Area,
}

impl PartialEq for Overlay {
    fn eq(&self, other: &Self) -> bool {
        let identity = |o: &Self| (o.pixels.as_ptr(), o.premultiplied, o.alpha, o.area);
        identity(self) == identity(other)
    }
}

/// An overlay's pixels on the device.
struct Uploaded {
    /// While it is held, nobody can write to it.
    buffer: gst::Buffer,
    size: [u32; 2],
    table: Table,
}

impl Uploaded {
    fn new(processor: &Processor, buffer: &gst::Buffer, stats: &Stats) -> Result<Self> {
        let refuse = |why: String| Error::BadFrame(format!("an overlay cannot be used: {why}"));
        let meta = buffer.meta::<VideoMeta>();
        let meta = meta.filter(|meta| meta.format() == VideoFormat::Bgra);
        let meta = meta.ok_or_else(|| refuse("its pixels are not BGRA".into()))?;
        let size @ [width, height] = [meta.width(), meta.height()];
        if !size.iter().all(|side| (1..=MAX_DIMENSION).contains(side)) {
            let limit = format!("sizes go from 1x1 to {MAX_DIMENSION}x{MAX_DIMENSION}");
            return Err(refuse(format!("it is {width}x{height}, and {limit}")));
        }
        let bytes = buffer.map_readable();
        let bytes = bytes.map_err(|_| refuse("its memory cannot be mapped".into()))?;
        let mut pixels = Vec::new();
        for y in 0..height as isize {
            let start = meta.offset()[0].checked_add_signed(y * meta.stride()[0] as isize);
            let row = start.and_then(|start| bytes.get(start..)?.get(..4 * width as usize));
            pixels.extend(row.ok_or_else(|| {
                refuse(format!(
                    "its {} bytes are too few for {width}x{height}",
                    bytes.len()
                ))
            })?);
        }
        stats.count(Route::Upload, pixels.len());
        Ok(Self {
            buffer: buffer.clone(),
            size,
            table: Table::new::<u8>(processor, &pixels)?,
        })
    }
}

/// An `Overlay` of `compose.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Description {
    area: Area,
    size: [u32; 2],
    premultiplied: i32,
    alpha: f32,
}

/// The canvas for one kind of target.
pub struct Canvas {
    compose: Kernel,
    /// The matrix to the target's light, and the way from its signals to its codes.
    palette: [Rows; 2],
    to: Space,
    target: Image,
    /// What the canvas shows, unless composing it failed.
    shown: Option<Vec<Overlay>>,
    uploaded: Vec<Uploaded>,
    memory: Scratch,
    /// What `draw` is given.
    drawn: (Option<MemoryHandle>, Strips),
}

impl Canvas {
    pub fn new(processor: &Processor, to: Space, target: Image) -> Result<Self> {
        let conversion = graphics_to(to);
        let mut listing = Listing::default();
        sample::define(&mut listing, &target);
        listing.flag("CHANGES_LIGHT", conversion.changes_light());
        light::add_formulas(&mut listing, conversion.from.transfer, to);
        listing.include(include_str!("../steps/block.cl"));
        listing.include(include_str!("canvas.cl"));
        listing.include(include_str!("compose.cl"));
        let to_output_light = DAffine3::from_mat3(conversion.to_output_light());
        Ok(Self {
            compose: processor.program(&listing)?.kernel("compose")?,
            palette: [to_output_light, to.coding.to_codes()].map(light::rows),
            to,
            target,
            shown: None,
            uploaded: Vec::new(),
            memory: Scratch::default(),
            drawn: (None, Strips::NONE),
        })
    }

    pub fn is_for(&self, to: Space, target: &Image) -> bool {
        (self.to, &self.target) == (to, target)
    }

    /// Enqueues what makes the canvas show `overlays`, and gives what `draw` needs to blend it.
    pub fn update(
        &mut self,
        (processor, queue): (&Processor, &mut CommandQueue),
        overlays: &[Overlay],
        stats: &Stats,
    ) -> Result<(Option<MemoryHandle>, Strips)> {
        if self.shown.as_deref() == Some(overlays) {
            return Ok(self.drawn);
        }
        self.shown = None;
        let mut visible = Vec::new();
        for overlay in overlays {
            check_area(overlay.area)?;
            visible.extend(
                overlay
                    .area
                    .blocks(self.target.size())
                    .map(|b| (overlay, b)),
            );
        }
        let samples = if self.target.is_subsampled() { 6 } else { 12 };
        let (strips, words) = Strips::covering(visible.iter().map(|v| v.1).collect(), samples);
        let canvas = (words > 0).then(|| self.memory.of_size(processor, 4 * words));
        self.drawn = (canvas.transpose()?, strips);

        let mut earlier = std::mem::take(&mut self.uploaded);
        for strip in strips.0 {
            let rows = strip.area.top..strip.area.bottom();
            let own = visible
                .iter()
                .filter(|(_, blocks)| rows.contains(&blocks.top));
            for (level, (overlay, _)) in own.enumerate() {
                let is_same = |old: &Uploaded| old.buffer.as_ptr() == overlay.pixels.as_ptr();
                let pixels = match earlier.iter().position(is_same) {
                    Some(index) => earlier.swap_remove(index),
                    None => Uploaded::new(processor, &overlay.pixels, stats)?,
                };
                let description = Description {
                    area: overlay.area,
                    size: pixels.size,
                    premultiplied: overlay.premultiplied.into(),
                    alpha: overlay.alpha,
                };
                let mut arguments = Arguments::new();
                arguments
                    .buffer(self.drawn.0)
                    .value(&strip)
                    .value(&i32::from(level == 0));
                arguments
                    .buffer(pixels.table.handle())
                    .value(&description)
                    .value(&self.palette);
                let size = [strip.area.width, strip.area.height].map(|side| side as u32);
                let grid = self.compose.blocks(size, false);
                // SAFETY: the canvas has room for every strip, and the pixels have their size.
                unsafe { self.compose.launch(queue, grid, &arguments)? };
                self.uploaded.push(pixels);
            }
        }
        self.shown = Some(overlays.to_vec());
        Ok(self.drawn)
    }
}

fn check_area(area: Area) -> Result<()> {
    let is_near = |n: i32| (-FARTHEST..=FARTHEST).contains(&n);
    match [area.left, area.top, area.width, area.height]
        .into_iter()
        .all(is_near)
    {
        true => Ok(()),
        false => Err(Error::BadFrame(format!(
            "an overlay cannot be used: {area:?} reaches more than {FARTHEST} pixels from the frame"
        ))),
    }
}

/// Graphics keep their codes on an SDR target, as with every other blender, but for a gamut that is
/// far wider than theirs. In HDR their white is the reference white.
fn graphics_to(to: Space) -> Conversion<'static> {
    let mut from = Space {
        coding: Coding {
            luma_weights: None,
            full_range: true,
            depth: 8,
        },
        transfer: Transfer::BT1886,
        primaries: Primaries::BT709,
    };
    if !to.transfer.is_hdr() {
        from.transfer = to.transfer;
        from.primaries = if to.primaries.is_wide() {
            from.primaries
        } else {
            to.primaries
        };
    }
    Conversion {
        from,
        reshaping: None,
        to,
        tone_map: None,
    }
}
