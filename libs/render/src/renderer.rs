//! Enqueues one frame's kernels, and keeps on the device what outlasts a frame.

use std::sync::Arc;

use gst_hw_device::Device;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::{Access, Plane, Rect};
use gst_hw_device::opencl::CommandQueue;
use gst_hw_device::transfer::{Engine, Frame};

use crate::image::Image;
use crate::kernel::{Arguments, Processor, Scratch};
use crate::overlay::{Canvas, Strips};
use crate::plan::{Plan, Task};
use crate::steps::Inputs;
use crate::steps::reshape::DeviceCurves;
use crate::target::Form;
use crate::tone::{Choice, MEASURING_GROUPS, Tone};
use crate::{Job, Target, Tensor, is_readable};

/// Enough for a stream that goes back and forth, as between interlaced and progressive frames.
const KEPT_PLANS: usize = 8;

/// Draws the frames of one stream, in their order, through one [`Engine`].
pub struct Renderer {
    processor: Processor,
    /// The one used last is last.
    plans: Vec<Plan>,
    scaled: Scratch,
    tone: Tone,
    reshaping_curves: DeviceCurves,
    canvas: Option<Canvas>,
    device: Arc<Device>,
}

impl Renderer {
    pub fn new(device: Arc<Device>) -> Result<Self> {
        Ok(Self {
            processor: Processor::new(&device)?,
            plans: Vec::new(),
            scaled: Scratch::default(),
            tone: Tone::new(&device),
            reshaping_curves: DeviceCurves::default(),
            canvas: None,
            device,
        })
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    /// Makes the next frame's tone curve its own, whatever came before it.
    pub fn forget_scene(&mut self) {
        self.tone.forget_scene();
    }

    /// Does the slow parts of drawing `frame` into any slot of an array of such tensors: the upload,
    /// and building the program. Gives the frame to [render](Self::render).
    pub fn get_ready(
        &mut self,
        engine: &mut Engine,
        frame: Frame,
        job: &Job,
        tensor: &Tensor,
    ) -> Result<Frame> {
        let frame = engine.for_kernel(frame, &self.device, self.processor.alignment())?;
        self.choose_plan(&frame, job, tensor.form(tensor.bytes())?)?;
        Ok(frame)
    }

    /// Starts drawing `frame`, from any memory, into `target`, which must be on the device. A job
    /// that is refused leaves the target's block as it was.
    pub fn render(
        &mut self,
        engine: &mut Engine,
        frame: Frame,
        job: &Job,
        target: &Target,
    ) -> Result<()> {
        let frame = engine.for_kernel(frame, &self.device, self.processor.alignment())?;
        let (source, choice) = self.choose_plan(&frame, job, target.form)?;

        let stats = engine.stats().clone();
        let mut work = engine.work(&self.device)?;
        let source_buffer = work.buffer(frame.block(), Access::Read)?;
        let queue: &mut CommandQueue = work.native_queue().expect("the device is OpenCL's");
        let canvas = match (&mut self.canvas, job.overlays) {
            (Some(canvas), Some(all)) => canvas.update((&self.processor, queue), all, &stats)?,
            _ => (None, Strips::NONE),
        };
        let target_buffer = work.buffer(&target.block, Access::Write)?;
        let mut inputs = Inputs {
            picture: (source_buffer, source),
            reshaping_curves: None,
            tone_curve: None,
            canvas,
            target: (target_buffer, target.start),
        };
        let queue: &mut CommandQueue = work.native_queue().expect("the device is OpenCL's");
        // SAFETY: the plan was made for these images, which lie within blocks that the work holds.
        unsafe {
            self.prepare(queue, &mut inputs, job, choice)?;
            inputs.picture.1 = inputs.picture.1.oriented(job.orientation);
            self.draw(queue, &inputs, target.form.image.size())?;
        }
        work.finish().map(drop)
    }

    /// Puts the plan for a job last, and makes sure of the canvas that it needs. Gives the picture
    /// to draw, and where its tone curve comes from.
    fn choose_plan(
        &mut self,
        frame: &Frame,
        job: &Job,
        target: Form,
    ) -> Result<(Image, Option<Choice>)> {
        let (source, place) = (source_image(frame, job)?, place_in(&target.image, job)?);
        let conversion = job.conversion();
        let levels = job.meta.map(|meta| meta.levels).unwrap_or_default();
        let choice = (conversion.tone_map)
            .map(|map| Choice::new(map, &job.tone, [levels, job.stream_levels]));
        let measures = choice.is_some_and(|choice| choice.stops.is_none());
        let task = Task::new(job, &source, place, target, measures);
        match self.plans.iter().rposition(|plan| plan.task == task) {
            Some(index) => self.plans[index..].rotate_left(1),
            None => {
                let plan = Plan::new(&self.processor, task, &conversion)?;
                if self.plans.len() == KEPT_PLANS {
                    self.plans.remove(0);
                }
                self.plans.push(plan);
            }
        }
        let target = target.image;
        let is_ready = self
            .canvas
            .as_ref()
            .is_some_and(|c| c.is_for(job.to, &target));
        if job.overlays.is_some() && !is_ready {
            self.canvas = Some(Canvas::new(&self.processor, job.to, target)?);
        }
        Ok((source, choice))
    }

    /// Enqueues all that comes before `draw`, and notes its results in `inputs`.
    ///
    /// # Safety
    ///
    /// `inputs` must have the source for which the last plan was made.
    unsafe fn prepare(
        &mut self,
        queue: &mut CommandQueue,
        inputs: &mut Inputs,
        job: &Job,
        choice: Option<Choice>,
    ) -> Result<()> {
        let plan = self.plans.last_mut().expect("one was chosen");
        if let Some(reshaping) = job.conversion().reshaping {
            let curves = &reshaping.curves;
            inputs.reshaping_curves = Some(self.reshaping_curves.holding(
                &self.processor,
                queue,
                curves,
            )?);
        }
        if let Some((choice, choose)) = choice.zip(plan.choose.as_mut()) {
            inputs.tone_curve = Some(self.tone.update(&self.processor, (queue, choose), choice)?);
        }
        let Some(kernel) = &mut plan.prepare else {
            return Ok(());
        };

        let (mut arguments, mut groups) = (Arguments::new(), 0);
        let (buffer, source) = inputs.picture;
        arguments.buffer(buffer).value(&source.components);
        if let Some(colors) = &plan.measured_colors {
            arguments.value(colors).buffer(inputs.reshaping_curves);
            self.tone.add_arguments(&mut arguments);
            groups += MEASURING_GROUPS;
        }
        if let Some(resampler) = &plan.resampler {
            let scaled = self
                .scaled
                .of_size(&self.processor, resampler.scaled.bytes())?;
            resampler.add_arguments(scaled, &mut arguments);
            groups += kernel.shares(resampler.rows());
            inputs.picture = (scaled, resampler.scaled);
        }
        // SAFETY: the caller vouches for the source, and the other buffers were sized for the plan.
        unsafe { kernel.launch(queue, kernel.groups(groups), &arguments) }
    }

    /// # Safety
    ///
    /// `inputs` must be true of their buffers, and what the last plan was made for.
    unsafe fn draw(
        &mut self,
        queue: &mut CommandQueue,
        inputs: &Inputs,
        size: [u32; 2],
    ) -> Result<()> {
        let plan = self.plans.last_mut().expect("one was chosen");
        let mut arguments = Arguments::new();
        arguments.value(&size);
        for step in &plan.steps {
            step.add_arguments(inputs, &mut arguments);
        }
        let grid = plan.draw.blocks(size, inputs.picture.1.turned);
        // SAFETY: the caller vouches for the inputs.
        unsafe { plan.draw.launch(queue, grid, &arguments) }
    }
}

fn is_within(part: Rect, [width, height]: [u32; 2]) -> bool {
    let fits = |start: u32, length: u32, limit| length > 0 && start.saturating_add(length) <= limit;
    fits(part.x, part.width, width) && fits(part.y, part.height, height)
}

/// The part of `frame` that the job draws.
fn source_image(frame: &Frame, job: &Job) -> Result<Image> {
    let (layout, mut crop) = (frame.layout(), frame.crop());
    if !is_readable(layout.format) {
        let message = format!(
            "{} frames cannot be read; put videoconvert first",
            layout.format
        );
        return Err(Error::BadFrame(message));
    }
    let is_addressable =
        |plane: &Plane| i32::try_from(plane.stride).is_ok() && u32::try_from(plane.end()).is_ok();
    if !layout.planes.iter().all(is_addressable) {
        return Err(Error::BadFrame(
            "a frame of more than 4 GiB cannot be read".into(),
        ));
    }
    if let Some(region) = job.region {
        if !is_within(region, [crop.width, crop.height]) {
            return Err(Error::Settings(format!(
                "{region:?} is not within the picture"
            )));
        }
        crop = Rect {
            x: crop.x + region.x,
            y: crop.y + region.y,
            ..region
        };
    }
    Ok(Image::of(layout, crop, job.siting))
}

/// The part of `target` that the picture fills.
fn place_in(target: &Image, job: &Job) -> Result<Rect> {
    let [width, height] = target.size();
    let place = job.place.unwrap_or(Rect {
        x: 0,
        y: 0,
        width,
        height,
    });
    let splits_chroma = target.is_subsampled() && (place.x | place.y) % 2 == 1;
    if splits_chroma || !is_within(place, target.size()) {
        let message = format!("the picture cannot go at {place:?} in {width}x{height}");
        return Err(Error::Settings(message));
    }
    Ok(place)
}
