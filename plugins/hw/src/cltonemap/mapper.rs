//! Enqueues one frame's kernels, and keeps on the device what outlasts a frame.

use std::sync::Arc;

use gst_hw_meta::hdr::{HdrMeta, Levels};

use super::colors::LatestColors;
use super::kernel::{Kernel, Processor, arg};
use super::picture::Picture;
use super::planes::Image;
use super::reshaping::DeviceCurves;
use super::scale::{self, Scaler};
use super::settings::Settings;
use super::tone::{Choice, Tone};
use super::variant::{Kernels, Variant};
use crate::color::Conversion;
use crate::device::Device;
use crate::device::opencl::{self, CommandQueue};
use crate::error::Result;
use crate::memory::Access;
use crate::transfer::{Engine, Frame};

/// What is to be done with one frame.
pub struct Request {
    pub input: Picture,
    pub output: Picture,
    pub settings: Settings,
    pub meta: HdrMeta,
    pub caps_levels: Levels,
}

/// The programs that a stream has needed. They are few, and slow to build.
struct Programs<K, V>(Vec<(K, V)>);

impl<K: PartialEq, V> Programs<K, V> {
    fn get(&mut self, key: K, build: impl FnOnce(&K) -> Result<V>) -> Result<&mut V> {
        let found = self.0.iter().position(|(own, _)| *own == key);
        let index = found.unwrap_or(self.0.len());
        if found.is_none() {
            let built = build(&key)?;
            self.0.push((key, built));
        }
        Ok(&mut self.0[index].1)
    }
}

pub struct Mapper {
    processor: Processor,
    programs: Programs<Variant, Kernels>,
    scaling_programs: Programs<scale::Variant, Kernel>,
    scaler: Option<Scaler>,
    colors: LatestColors,
    tone: Tone,
    curves: DeviceCurves,
    pub device: Arc<Device>,
}

impl Mapper {
    pub fn new(device: Arc<Device>) -> Result<Self> {
        let context = device.native::<opencl::Context>();
        let processor = Processor::new(context.expect("the device is OpenCL's"));
        Ok(Self {
            programs: Programs(Vec::new()),
            scaling_programs: Programs(Vec::new()),
            scaler: None,
            colors: LatestColors::default(),
            tone: Tone::new(&device, processor.clone())?,
            curves: DeviceCurves::new(&device)?,
            processor,
            device,
        })
    }

    pub fn forget_scene(&mut self) {
        self.tone.forget_scene();
    }

    pub fn map(&mut self, engine: &mut Engine, frame: Frame, request: &Request) -> Result<Frame> {
        let Request { input, output, .. } = request;
        let frame = engine.for_kernel(frame, &self.device, self.processor.alignment())?;
        let result = engine.allocate(&self.device, output.format, output.width, output.height)?;
        let mut work = engine.work(&self.device)?;
        let source = Image::of(
            &frame,
            work.buffer(&frame.block, Access::Read)?,
            input.siting,
        );
        let target = Image::of(
            &result,
            work.buffer(&result.block, Access::Write)?,
            output.siting,
        );
        let queue: &mut CommandQueue = work.native_queue().expect("the device is OpenCL's");
        // SAFETY: both images describe frames that the work holds, and the target is aligned.
        unsafe {
            let source = self.scale(queue, source, &target, input)?;
            self.convert(queue, &source, &target, request)?;
        }
        work.finish()?;
        Ok(result)
    }

    /// `source` at the size of `target`.
    ///
    /// # Safety
    ///
    /// `source` must be true of its buffer.
    unsafe fn scale(
        &mut self,
        queue: &mut CommandQueue,
        source: Image,
        target: &Image,
        input: &Picture,
    ) -> Result<Image> {
        let scaler = self.scaler.take();
        if source.size() == target.size() {
            return Ok(source);
        }
        let job = scale::Job::new(&source, target, input.info().depth()[0], input.interlaced);
        let scaler = match scaler.filter(|scaler| scaler.job == job) {
            Some(scaler) => scaler,
            None => Scaler::new(&self.device, self.processor.clone(), job)?,
        };
        let kernel = self
            .scaling_programs
            .get(scale::Variant::new(&source), |variant| {
                variant.build(&self.processor)
            })?;
        // SAFETY: the scaler and the kernel were chosen for `source` just now.
        unsafe { self.scaler.insert(scaler).run(queue, kernel, source) }
    }

    /// # Safety
    ///
    /// The images must be true of their buffers and of one size, and the target's strides
    /// multiples of 64.
    unsafe fn convert(
        &mut self,
        queue: &mut CommandQueue,
        source: &Image,
        target: &Image,
        request: &Request,
    ) -> Result<()> {
        let Request {
            input,
            settings,
            meta,
            ..
        } = request;
        let (from, to) = input.spaces(&request.output);
        let conversion = Conversion {
            from,
            reshaping: meta.reshaping.as_deref(),
            to,
            tone_map: from.transfer.hdr_peak().map(|_| settings.tone_map),
        };
        let variant = Variant::new(&conversion, source, target);
        let kernels = self
            .programs
            .get(variant, |variant| variant.build(&self.processor))?;
        let dither = settings.dithers(to.coding.depth);
        let colors = self
            .colors
            .get(&conversion, source.to_codes(&input.info()), dither);
        let curves = match conversion.reshaping {
            Some(reshaping) => self.curves.holding(queue, &reshaping.curves)?,
            None => 0,
        };
        let frame = [
            arg(&source.mem),
            arg(&source.planes),
            arg(&colors),
            arg(&curves),
        ];
        let [width, height] = target.size();
        let grid = self
            .processor
            .grid(width.div_ceil(2 * self.processor.lanes), height.div_ceil(2));
        // SAFETY: the kernels were built for these images' layouts, and read no buffer that is 0.
        unsafe {
            let choice = Choice::new(settings, [meta.levels, request.caps_levels]);
            let segments = match &mut kernels.tone {
                Some(tone) => self.tone.update(queue, tone, choice, frame)?,
                None => 0,
            };
            let rest = [arg(&segments), arg(&target.mem), arg(&target.planes)];
            kernels
                .map
                .launch(queue, grid, &[&frame[..], &rest].concat())
        }
    }
}
