//! Makes whole frames of fields.
//!
//! Each plane is taken as plain rows of samples, whatever they mean. Its rows belong to the two
//! fields in turn, which also holds for the chroma of interlaced 4:2:0.

use std::array::from_fn;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::{Access, Layout, Work};
use gst_hw_device::opencl::CommandQueue;
use gst_hw_device::transfer::{Engine, Frame};
use gst_hw_device::{Device, MemoryHandle};
use gst_video::{VideoFormat, VideoFormatInfo};

use crate::kernel::{Arguments, Kernel, Listing, Processor};

/// The constants of `missing` in `deinterlace.cl`.
const CONSTANTS: [(&str, f64); 10] = [
    ("CUBIC", 0.1),
    ("FINE_AT_LEAST", -0.11),
    ("FINE", 0.54),
    ("COARSE", -0.125),
    ("WOVEN", 0.4),
    ("DETAIL_IN_FINE", 1.06),
    ("DETAIL_FOR_MOTION", 3.4),
    ("MOTION_REACH", 0.48),
    ("COMB_REACH", 1.27),
    ("COMB_LIMIT", 14.0),
];

/// Whether each component is a whole byte, or each a little-endian word.
pub fn can_deinterlace(format: VideoFormat) -> bool {
    let info = VideoFormatInfo::from_format(format);
    let place = |c: usize| (info.plane()[c], info.poffset()[c]);
    let depth = info.depth()[0];
    (depth == 8 || (depth > 8 && info.is_le()))
        && (0..info.n_components() as usize)
            .all(|c| info.depth()[c] == depth && (0..c).all(|other| place(other) != place(c)))
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// From [`Deinterlacer::admit`].
    pub frame: &'a Frame,
    pub is_bottom: bool,
    /// Whether the frame has only this field's rows.
    pub is_alone: bool,
}

impl PartialEq for Field<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.frame, other.frame) && self.is_bottom == other.is_bottom
    }
}

/// Five fields in the order of time. The middle one is to become a frame; the others may be missing.
pub type Window<'a> = [Option<Field<'a>>; 5];

/// As in `deinterlace.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Moment {
    is_bottom: i32,
    trust: f32,
    least_reach: f32,
}

/// The window with no gaps, as each missing field's counterpart stands in for it.
fn completed<'a>(window: &Window<'a>) -> ([Field<'a>; 5], Moment) {
    let own = window[2].expect("a window has its middle");
    let has_parity =
        |n: usize, field: &Field| (field.is_bottom == own.is_bottom) == n.is_multiple_of(2);
    let known: Window = from_fn(|n| window[n].filter(|field| has_parity(n, field)));
    let has_other_rows = known[1].or(known[3]).is_some();
    let tells_motion = has_other_rows && known[0].or(known[4]).is_some();
    let moment = Moment {
        is_bottom: own.is_bottom.into(),
        trust: known[1].and(known[3]).map_or(0.0, |_| 1.0),
        least_reach: if tells_motion { 0.0 } else { f32::INFINITY },
    };
    (
        from_fn(|n| known[n].or(known[4 - n]).unwrap_or(own)),
        moment,
    )
}

/// Makes frames on one device, through one [`Engine`].
pub struct Deinterlacer {
    processor: Processor,
    kernel: Option<(VideoFormat, Kernel)>,
    device: Arc<Device>,
}

impl Deinterlacer {
    pub fn new(device: Arc<Device>) -> Result<Self> {
        Ok(Self {
            processor: Processor::new(&device)?,
            kernel: None,
            device,
        })
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    /// `frame` as the kernel can read it. That costs nothing the second time.
    pub fn admit(&self, engine: &mut Engine, frame: Frame) -> Result<Frame> {
        engine.for_kernel(frame, &self.device, self.processor.alignment())
    }

    /// Starts filling each frame from its window. The frames must be the engine's own, of one
    /// layout, and have at least two rows in each plane.
    pub fn fill(&mut self, engine: &mut Engine, jobs: &[(Window, &Frame)]) -> Result<()> {
        let mut jobs = jobs
            .iter()
            .map(|(window, target)| (completed(window), *target))
            .peekable();
        while let Some(((fields, moment), target)) = jobs.next() {
            let second = jobs.next_if(|((next, _), _)| next[..4] == fields[1..]);
            let count = 1 + i32::from(second.is_some());
            let ((next, next_moment), next_target) = second.unwrap_or(((fields, moment), target));
            let sources = [
                fields[0], fields[1], fields[2], fields[3], fields[4], next[4],
            ];
            let targets = [(target, moment), (next_target, next_moment)];
            self.launch(engine, &sources, &targets, count)?;
        }
        Ok(())
    }

    fn launch(
        &mut self,
        engine: &mut Engine,
        sources: &[Field; 6],
        targets: &[(&Frame, Moment); 2],
        count: i32,
    ) -> Result<()> {
        let layout = targets[0].0.layout();
        let is_own = Layout::aligned(layout.format, layout.width, layout.height)? == *layout;
        let are_alike =
            targets[1].0.layout() == layout && sources.iter().all(|f| self.fits(f, layout));
        if !(is_own && are_alike && layout.planes.iter().all(|plane| plane.extent.rows > 1)) {
            return Err(Error::BadFrame(format!(
                "these fields do not make a frame of {layout:?}"
            )));
        }
        self.prepare(layout.format)?;
        let (_, kernel) = self.kernel.as_mut().expect("it was prepared");

        let bytes = VideoFormatInfo::from_format(layout.format).depth()[0].div_ceil(8) as usize;
        let extent = |n: usize| layout.planes.get(n).map(|plane| plane.extent);
        let widths: [u32; 4] =
            from_fn(|n| extent(n).map_or(0, |own| (own.row_bytes / bytes) as u32));
        let heights: [u32; 4] = from_fn(|n| extent(n).map_or(0, |own| own.rows as u32));
        let pairs: [u32; 4] = from_fn(|n| heights[..=n].iter().map(|rows| rows.div_ceil(2)).sum());
        let mut arguments = Arguments::new();
        arguments.value(&[widths, heights, pairs]).value(&count);

        let mut work = engine.work(&self.device)?;
        let mut named = Named(Vec::new());
        for field in sources {
            let (step, skipped) = if field.is_alone {
                (1, 0)
            } else {
                (2, field.is_bottom.into())
            };
            arguments.buffer(named.buffer(&mut work, field.frame, Access::Read)?);
            arguments.value(&planes(field.frame.layout(), step, skipped));
        }
        for (target, moment) in targets {
            arguments
                .buffer(named.buffer(&mut work, target, Access::Write)?)
                .value(moment);
        }
        arguments.value(&planes(layout, 1, 0));
        let widest = widths.into_iter().max().unwrap_or(0);
        let grid = kernel.blocks([widest, 2 * count as u32 * pairs[3]], false);
        let queue: &mut CommandQueue = work.native_queue().expect("the device is OpenCL's");
        // SAFETY: each field was found to have the rows that the kernel reads, as aligned as it
        // needs them, and the targets have our own padded layout.
        unsafe { kernel.launch(queue, grid, &arguments)? };
        work.finish().map(drop)
    }

    /// Whether `field` has all the rows that a frame of `layout` takes from it, as it can read them.
    fn fits(&self, field: &Field, layout: &Layout) -> bool {
        let own = field.frame.layout();
        let height = layout.height.div_ceil(1 + u32::from(field.is_alone));
        (own.format, own.width, own.height) == (layout.format, layout.width, height)
            && u32::try_from(own.size()).is_ok()
            && field.frame.is_aligned(self.processor.alignment())
    }

    fn prepare(&mut self, format: VideoFormat) -> Result<()> {
        if self.kernel.as_ref().is_some_and(|(own, _)| *own == format) {
            return Ok(());
        } else if !can_deinterlace(format) {
            let message = format!("{format} frames cannot be deinterlaced; put videoconvert first");
            return Err(Error::BadFrame(message));
        }
        let info = VideoFormatInfo::from_format(format);
        let mut listing = Listing::default();
        listing.define("BYTES", info.depth()[0].div_ceil(8));
        listing.define("SHIFT", info.shift()[0]);
        listing.float("MAX_CODE", f64::from((1 << info.depth()[0]) - 1));
        listing.define("WIDEST_WORD", self.processor.widest_word(true));
        listing.flag("PADDED", !self.processor.is_cpu());
        for (name, value) in CONSTANTS {
            listing.float(name, value);
        }
        listing.include(include_str!("deinterlace.cl"));
        let kernel = self.processor.program(&listing)?.kernel("deinterlace")?;
        self.kernel = Some((format, kernel.ending_work()));
        Ok(())
    }
}

/// The `Planes` of every `step`th row, after the first `skipped`.
fn planes(layout: &Layout, step: usize, skipped: usize) -> [[u32; 4]; 2] {
    let mut planes = [[0; 4]; 2];
    for (n, plane) in layout.planes.iter().enumerate() {
        planes[0][n] = (plane.offset + skipped * plane.stride) as u32;
        planes[1][n] = (step * plane.stride) as u32;
    }
    planes
}

/// The frames that a launch has named to its work, which must hear of each only once.
struct Named<'a>(Vec<(&'a Frame, MemoryHandle)>);

impl<'a> Named<'a> {
    fn buffer(
        &mut self,
        work: &mut Work,
        frame: &'a Frame,
        access: Access,
    ) -> Result<MemoryHandle> {
        if let Some((_, handle)) = self.0.iter().find(|(own, _)| std::ptr::eq(*own, frame)) {
            return Ok(*handle);
        }
        let handle = work.buffer(frame.block(), access)?;
        self.0.push((frame, handle));
        Ok(handle)
    }
}
