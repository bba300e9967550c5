//! Gives `map.cl` each frame's tone curve.
//!
//! The host tabulates the curve for every scene that may come, which is just one if the scene is
//! fixed. The kernels of `adapt.cl` then pick from that table, so the curves are written only in
//! Rust and the host never waits for a measurement.

use bytemuck::{Pod, Zeroable};
use gst_hw_meta::hdr::Levels;
use opencl3::program::Program;

use super::kernel::{Defines, Kernel, Processor, Table, arg};
use super::settings::Settings;
use gst_hw_color::transfer::PQ_PEAK;
use gst_hw_color::{Scene, ToneMap};
use gst_hw_device::error::Result;
use gst_hw_device::opencl::CommandQueue;

/// A curve's nodes are the floats whose low bits are zero: 32 to each doubling, from 2^-14 to 2^8.
const NODE_SHIFT: u32 = 18;
const FIRST_NODE: u32 = (127 - 14) * 32;
const NODES: u32 = 22 * 32 + 1;
/// A frame is measured in this many tiles each way.
const TILES: usize = 16;
/// The size of a `Tone` of `adapt.cl`: its segments, its history and its tiles.
const STATE_WORDS: usize = 2 * NODES as usize + (4 + TILES * TILES) + (4 * TILES * TILES + 2);

/// In nits, for a stream that says nothing plausible and is not measured.
const USUAL_PEAK: f64 = 1000.0;
const USUAL_AVERAGE: f64 = 20.0;

fn node_level(node: u32) -> f64 {
    f32::from_bits((FIRST_NODE + node) << NODE_SHIFT).into()
}

pub fn define(defines: &mut Defines) {
    defines.set("NODE_SHIFT", NODE_SHIFT);
    defines.set("FIRST_NODE", FIRST_NODE);
    defines.set("NODES", NODES);
    defines.float("FIRST_LEVEL", node_level(0));
    defines.float("LAST_LEVEL", node_level(NODES - 2));
    defines.set("TILES", TILES);
    defines.set("STATE_WORDS", STATE_WORDS);
}

/// Evenly spaced levels, in stops from white.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Axis {
    first: f32,
    step: f32,
    count: u32,
}

impl Axis {
    fn only(level: f64) -> Self {
        Self {
            first: level.log2() as f32,
            step: 1.0,
            count: 1,
        }
    }

    fn spanning(first: f64, last: f64, largest_step: f64) -> Self {
        let steps = ((last - first) / largest_step).ceil().max(1.0);
        Self {
            first: first as f32,
            step: ((last - first) / steps).max(f64::EPSILON) as f32,
            count: steps as u32 + 1,
        }
    }

    fn levels(self) -> impl Iterator<Item = f64> {
        (0..self.count)
            .map(move |i| (f64::from(self.first) + f64::from(i) * f64::from(self.step)).exp2())
    }
}

/// Where one frame's curve comes from.
#[derive(Clone, Copy, PartialEq)]
pub struct Choice {
    tone_map: ToneMap,
    /// The table's peaks and averages.
    axes: [Axis; 2],
    /// The peak and average in stops from white, or `None` to measure them.
    stops: Option<[f32; 2]>,
}

impl Choice {
    /// `sources` are the frame's metadata, the most trusted first.
    pub fn new(settings: &Settings, sources: [Levels; 2]) -> Self {
        let tone_map = settings.tone_map;
        let plausible = |least: f64, field: fn(&Levels) -> f32| {
            let mut stated = sources.iter().map(|levels| f64::from(field(levels)));
            stated.find(|nits| (least..=PQ_PEAK).contains(nits))
        };
        let scene_peak = plausible(1.0, |levels| levels.scene_peak);
        let scene_average = plausible(0.01, |levels| levels.scene_average);
        let peak = settings
            .peak
            .or(scene_peak)
            .or(plausible(100.0, |levels| levels.content_peak))
            .or(plausible(100.0, |levels| levels.mastering_peak))
            .unwrap_or(USUAL_PEAK);
        let average = scene_average
            .filter(|&average| average <= peak)
            .unwrap_or(USUAL_AVERAGE);
        let [peak, average] = [peak, average].map(|nits| nits / tone_map.white);

        let varies = settings.peak_detect || scene_peak.or(scene_average).is_some();
        let uses_average = tone_map.curve.uses_average();
        let peaks = match varies && settings.peak.is_none() {
            true => Axis::spanning(
                0.0,
                (PQ_PEAK / tone_map.white).log2(),
                if uses_average { 0.4 } else { 0.125 },
            ),
            false => Axis::only(peak),
        };
        let averages = match uses_average {
            true if varies => Axis::spanning(-7.0, 5.0, 1.0),
            true => Axis::only(average),
            false => Axis::only(1.0),
        };
        let measures = settings.peak_detect && peaks.count * averages.count > 1;
        Self {
            tone_map,
            axes: [peaks, averages],
            stops: (!measures).then_some([peak, average].map(|level| level.log2() as f32)),
        }
    }

    /// Room for the kernels' state, which starts as zeros, and then the curves.
    fn table(&self) -> Vec<f32> {
        let ([peaks, averages], map) = (self.axes, self.tone_map);
        let scenes = peaks.levels().flat_map(|peak| {
            averages
                .levels()
                .map(move |average| Scene { peak, average })
        });
        let curves = scenes.map(|scene| map.curve.for_scene(scene, map.white, map.param));
        let nodes =
            curves.flat_map(|curve| (0..NODES).map(move |node| curve(node_level(node)) as f32));
        std::iter::repeat_n(0.0, STATE_WORDS).chain(nodes).collect()
    }
}

pub struct Kernels {
    pub adapt: Kernel,
    choose: Kernel,
}

impl Kernels {
    pub fn new(program: &Program) -> Result<Self> {
        Ok(Self {
            adapt: Kernel::new(program, "adapt")?,
            choose: Kernel::new(program, "choose")?,
        })
    }
}

/// What a kernel needs to adapt the curve to a frame, beside the frame and its colours.
pub struct Adaptation {
    tone: u64,
    axes: [Axis; 2],
    fresh: i32,
}

impl Adaptation {
    pub const GROUPS: usize = TILES * TILES;

    pub fn arguments(&self) -> [&[u8]; 3] {
        [arg(&self.tone), arg(&self.axes), arg(&self.fresh)]
    }
}

/// The curve on the device, and what it was chosen from.
pub struct Tone {
    processor: Processor,
    current: Option<(Choice, Table)>,
    /// Whether the next measurement starts a scene, whatever it shows.
    fresh: bool,
}

impl Tone {
    pub fn new(processor: Processor) -> Self {
        Self {
            processor,
            current: None,
            fresh: true,
        }
    }

    pub fn forget_scene(&mut self) {
        self.fresh = true;
    }

    /// The buffer that starts with the curve's segments, or 0 before the first update.
    pub fn segments(&self) -> u64 {
        self.current.as_ref().map_or(0, |(_, table)| table.handle())
    }

    /// Enqueues what brings the curve up to date. If that takes the frame's measurement, it is left
    /// to the caller, with an [`Adaptation`] that holds until the next call.
    pub fn update(
        &mut self,
        queue: &mut CommandQueue,
        kernels: &mut Kernels,
        choice: Choice,
    ) -> Result<Option<Adaptation>> {
        let previous = self.current.take();
        let is_new = previous.as_ref().is_none_or(|(old, _)| *old != choice);
        let table = match previous {
            Some((old, table)) if (old.tone_map, old.axes) == (choice.tone_map, choice.axes) => {
                table
            }
            _ => self.processor.table(&choice.table())?,
        };
        let (tone, axes) = (table.handle(), choice.axes);
        if let Some(stops) = choice.stops.filter(|_| is_new) {
            let arguments = [arg(&tone), arg(&axes), arg(&stops)];
            let grid = self.processor.groups(1);
            // SAFETY: the table was made for these axes, by the constants that the kernel has.
            unsafe { kernels.choose.launch(queue, grid, &arguments)? };
        }
        self.current = Some((choice, table));
        let fresh = i32::from(std::mem::take(&mut self.fresh) || is_new);
        Ok(choice
            .stops
            .is_none()
            .then_some(Adaptation { tone, axes, fresh }))
    }
}
