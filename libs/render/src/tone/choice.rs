//! Which scenes a frame's tone curve may be for, and the table of their curves.

use bytemuck::{Pod, Zeroable};
use gst_hw_color::transfer::PQ_PEAK;
use gst_hw_color::{Scene, ToneMap};
use gst_hw_meta::hdr::Levels;

use crate::ToneSettings;

/// A curve's nodes are the floats whose low bits are zero: 32 to each doubling, from 2^-14 to 2^8.
pub const NODE_SHIFT: u32 = 18;
pub const FIRST_NODE: u32 = (127 - 14) * 32;
pub const NODES: u32 = 22 * 32 + 1;

/// In nits, for a stream that says nothing plausible and is not measured.
const USUAL_PEAK: f64 = 1000.0;
const USUAL_AVERAGE: f64 = 20.0;

pub fn node_level(node: u32) -> f64 {
    f32::from_bits((FIRST_NODE + node) << NODE_SHIFT).into()
}

/// Evenly spaced levels, in stops from white.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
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

/// The curves for all the scenes that may come.
#[derive(Clone, Copy, PartialEq)]
pub struct Family {
    tone_map: ToneMap,
    /// Their peaks and averages.
    pub axes: [Axis; 2],
}

impl Family {
    /// Each curve's value at each node.
    pub fn tabulate(&self) -> Vec<f32> {
        let ([peaks, averages], map) = (self.axes, self.tone_map);
        let mut table = Vec::new();
        for peak in peaks.levels() {
            for average in averages.levels() {
                let curve = map
                    .curve
                    .for_scene(Scene { peak, average }, map.white, map.param);
                table.extend((0..NODES).map(|node| curve(node_level(node)) as f32));
            }
        }
        table
    }
}

/// Where one frame's curve comes from.
#[derive(Clone, Copy, PartialEq)]
pub struct Choice {
    pub family: Family,
    /// The peak and average in stops from white, or `None` to measure them.
    pub stops: Option<[f32; 2]>,
}

impl Choice {
    /// `sources` are the frame's metadata, the most trusted first.
    pub fn new(tone_map: ToneMap, settings: &ToneSettings, sources: [Levels; 2]) -> Self {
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
            family: Family {
                tone_map,
                axes: [peaks, averages],
            },
            stops: (!measures).then_some([peak, average].map(|level| level.log2() as f32)),
        }
    }
}
