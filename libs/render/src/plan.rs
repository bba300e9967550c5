//! The program, the filters and the steps that carry out a kind of job.

use glam::DAffine3;
use gst_hw_color::{Conversion, Space, ToneMap};
use gst_hw_device::error::Result;
use gst_hw_device::memory::Rect;

use crate::image::Image;
use crate::kernel::{Kernel, Listing, Processor};
use crate::resample::Resampler;
use crate::steps::light::{self, Colors};
use crate::steps::{self, Draw, Step, reshape};
use crate::target::Form;
use crate::{Job, Orientation, tone};

/// All that a plan depends on. It seldom changes within a stream.
#[derive(Clone, Copy, PartialEq)]
pub struct Task {
    spaces: [Space; 2],
    tone_map: Option<ToneMap>,
    /// What follows the reshaping's curves, which change far more often, and whether those mix.
    reshaping: Option<(DAffine3, [[f32; 3]; 3], bool)>,
    measures: bool,
    source: Image,
    interlaced: bool,
    orientation: Orientation,
    place: Rect,
    blends: bool,
    target: Form,
    dither: bool,
}

impl Task {
    pub fn new(job: &Job, source: &Image, place: Rect, target: Form, measures: bool) -> Self {
        let conversion = job.conversion();
        Self {
            spaces: [job.from, job.to],
            tone_map: conversion.tone_map,
            reshaping: conversion.reshaping.map(|reshaping| {
                let mixes = reshape::mixes_components(reshaping);
                (
                    Conversion::after_reshaping(reshaping),
                    reshaping.to_cones,
                    mixes,
                )
            }),
            measures,
            source: source.placeless(),
            interlaced: job.interlaced,
            orientation: job.orientation,
            place,
            blends: job.overlays.is_some(),
            target,
            dither: job.dither,
        }
    }

    fn resampler(&self, processor: &Processor) -> Result<Option<Resampler>> {
        let (source, place) = (&self.source, self.place);
        let size = [place.width, place.height];
        // Blocks must start on a chroma sample of the picture that they read.
        let splits_chroma = source.is_subsampled() && (place.x | place.y) % 2 == 1;
        if self.orientation.axes(source.size()) == size && !splits_chroma {
            return Ok(None);
        }
        let target = (&self.target.image, size);
        Resampler::new(
            processor,
            (source, self.interlaced),
            self.orientation,
            target,
        )
        .map(Some)
    }

    /// The steps that draw `picture`.
    fn steps(&self, processor: &Processor, conversion: &Conversion, picture: &Image) -> Steps {
        let (place, target) = (self.place, &self.target.image);
        let chroma_grid = |image: &Image| (image.packings[1].half, image.chroma_origin);
        let interpolates =
            conversion.changes_light() || chroma_grid(picture) != chroma_grid(target);
        let format = picture.format(
            processor,
            interpolates,
            place.x.is_multiple_of(processor.run()),
        );

        let mut steps: Steps = vec![Box::new(steps::Read {
            format,
            place,
            is_tiled: picture.turned && processor.is_cpu(),
        })];
        if conversion.changes_light() {
            steps.push(Box::new(steps::ConvertColors::new(conversion, picture)));
        }
        steps.push(Box::new(steps::TakeSamples::new(
            conversion, picture, target,
        )));
        if [place.width, place.height] != target.size() {
            let coding = conversion.to.coding;
            steps.push(Box::new(steps::Borders { place, coding }));
        }
        if self.blends {
            steps.push(Box::new(steps::Blend));
        }
        steps.push(Box::new(steps::Write::new(
            processor,
            self.target,
            self.dither,
        )));
        steps
    }
}

type Steps = Vec<Box<dyn Step>>;

pub struct Plan {
    pub task: Task,
    /// With a tone curve.
    pub choose: Option<Kernel>,
    /// Where the source is measured or resampled.
    pub prepare: Option<Kernel>,
    /// The source's, where it is measured.
    pub measured_colors: Option<Colors>,
    pub resampler: Option<Resampler>,
    pub draw: Kernel,
    pub steps: Steps,
}

impl Plan {
    /// `conversion` is that of the job from which `task` was made.
    pub fn new(processor: &Processor, task: Task, conversion: &Conversion) -> Result<Self> {
        let resampler = task.resampler(processor)?;
        let picture = resampler.as_ref().map_or(task.source, |r| r.scaled);
        let steps = task.steps(processor, conversion, &picture.oriented(task.orientation));
        let prepares = task.measures || resampler.is_some();

        let mut listing = Listing::default();
        if conversion.changes_light() {
            light::add_to(&mut listing, conversion);
        }
        if task.tone_map.is_some() {
            tone::add_to(&mut listing, task.measures);
        }
        if let Some(resampler) = &resampler {
            resampler.add_to(&mut listing);
        }
        if prepares {
            listing.define("SOURCE", task.source.format(processor, true, true));
            listing.flag("MEASURES", task.measures);
            listing.define("MEASURING_GROUPS", tone::MEASURING_GROUPS);
            listing.flag("RESAMPLES", resampler.is_some());
            listing.include(include_str!("prepare.cl"));
        }
        Draw::compose(&mut listing, &steps);

        let program = processor.program(&listing)?;
        Ok(Self {
            choose: task
                .tone_map
                .map(|_| program.kernel("choose"))
                .transpose()?,
            prepare: prepares.then(|| program.kernel("prepare")).transpose()?,
            measured_colors: task.measures.then(|| Colors::new(conversion, &task.source)),
            resampler,
            draw: program.kernel("draw")?.ending_work(),
            steps,
            task,
        })
    }
}
