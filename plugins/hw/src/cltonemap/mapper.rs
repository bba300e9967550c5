//! Enqueues one frame's kernels, and keeps on the device what outlasts a frame.

use std::sync::Arc;

use gst_hw_meta::hdr::{HdrMeta, Levels};

use super::colors::LatestColors;
use super::kernel::{Kernel, Processor, arg};
use super::picture::Picture;
use super::planes::Image;
use super::reading::Reading;
use super::reshaping::DeviceCurves;
use super::scale::{self, Scaler};
use super::settings::Settings;
use super::tone::{Adaptation, Choice, Tone};
use super::variant::{Kernels, Variant};
use gst_hw_color::Conversion;
use gst_hw_device::Device;
use gst_hw_device::error::Result;
use gst_hw_device::memory::Access;
use gst_hw_device::opencl::{self, CommandQueue};
use gst_hw_device::transfer::{Engine, Frame};

/// What is to be done with one frame.
pub struct Request {
    pub input: Picture,
    pub output: Picture,
    pub settings: Settings,
    pub meta: HdrMeta,
    pub caps_levels: Levels,
}

impl Request {
    fn conversion(&self) -> Conversion<'_> {
        let (from, to) = self.input.spaces(&self.output);
        Conversion {
            from,
            reshaping: self.meta.reshaping.as_deref(),
            to,
            tone_map: from.transfer.hdr_peak().map(|_| self.settings.tone_map),
        }
    }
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
    /// For the source and for the scaled image, which stores its codes in another way.
    colors: [LatestColors; 2],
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
            colors: Default::default(),
            tone: Tone::new(processor.clone()),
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
            work.buffer(frame.block(), Access::Read)?,
            input.siting,
        );
        let target = Image::of(
            &result,
            work.buffer(result.block(), Access::Write)?,
            output.siting,
        );
        let queue: &mut CommandQueue = work.native_queue().expect("the device is OpenCL's");
        self.choose_scaler(&source, &target, input)?;
        // SAFETY: both images describe frames that the work holds, and the target is aligned.
        unsafe { self.convert(queue, &source, &target, request)? };
        work.finish()?;
        Ok(result)
    }

    fn choose_scaler(&mut self, source: &Image, target: &Image, input: &Picture) -> Result<()> {
        let job = (source.size() != target.size())
            .then(|| scale::Job::new(source, target, input.info().depth()[0], input.interlaced));
        self.scaler.take_if(|scaler| Some(scaler.job) != job);
        if let (Some(job), None) = (job, &self.scaler) {
            self.scaler = Some(Scaler::new(&self.device, self.processor.clone(), job)?);
        }
        Ok(())
    }

    /// Launches bound the rate of small frames, so one kernel measures and scales, and one maps.
    ///
    /// # Safety
    ///
    /// The images must be true of their buffers, the scaler chosen for them, and the target's
    /// strides multiples of 64.
    unsafe fn convert(
        &mut self,
        queue: &mut CommandQueue,
        source: &Image,
        target: &Image,
        request: &Request,
    ) -> Result<()> {
        let (input, settings) = (&request.input, &request.settings);
        let conversion = request.conversion();
        let scaled = self.scaler.as_ref().map_or(source, |scaler| &scaler.scaled);
        let variant = Variant::new(&conversion, scaled, target);
        let kernels = self
            .programs
            .get(variant, |variant| variant.build(&self.processor))?;
        let dither = settings.dithers(conversion.to.coding.depth);
        let [source_colors, scaled_colors] = &mut self.colors;
        let source_colors = source_colors.get(&conversion, source.to_codes(&input.info()), dither);
        let scaled_colors = scaled_colors.get(&conversion, scaled.to_codes(&input.info()), dither);
        let curves = match conversion.reshaping {
            Some(reshaping) => self.curves.holding(queue, &reshaping.curves)?,
            None => 0,
        };

        let choice = Choice::new(settings, [request.meta.levels, request.caps_levels]);
        let adaptation = match &mut kernels.tone {
            Some(tone) => self.tone.update(queue, tone, choice)?,
            None => None,
        };
        let adapting = adaptation.as_ref().map(|adaptation| {
            let [tone, axes, fresh] = adaptation.arguments();
            [arg(&source_colors), arg(&curves), tone, axes, fresh]
        });
        if let Some(scaler) = &self.scaler {
            let reading = adapting.map(|_| Reading::new(&conversion, source));
            let kernel = self
                .scaling_programs
                .get(scale::Variant::new(source, reading), |variant| {
                    variant.build(&self.processor)
                })?;
            // SAFETY: the kernel was built for `source`, and reads no buffer that is 0.
            unsafe { scaler.run(queue, kernel, source, adapting.as_ref())? };
        } else if let Some((tone, adapting)) = kernels.tone.as_mut().zip(adapting) {
            let arguments = [&[arg(&source.mem), arg(&source.planes)], &adapting[..]].concat();
            let grid = self.processor.groups(Adaptation::GROUPS);
            // SAFETY: as above.
            unsafe { tone.adapt.launch(queue, grid, &arguments)? };
        }

        let [width, height] = target.size();
        let grid = self
            .processor
            .grid(width.div_ceil(2 * self.processor.lanes), height.div_ceil(2));
        let segments = self.tone.segments();
        let arguments = [
            arg(&scaled.mem),
            arg(&scaled.planes),
            arg(&scaled_colors),
            arg(&curves),
            arg(&segments),
            arg(&target.mem),
            arg(&target.planes),
        ];
        // SAFETY: the kernel was built for these images' layouts, and reads no buffer that is 0.
        unsafe { kernels.map.launch(queue, grid, &arguments) }
    }
}
