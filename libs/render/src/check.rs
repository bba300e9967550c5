//! Tries a device on a small known picture, as some drivers compute wrong pixels and say nothing.
//!
//! The picture is a chart of HDR colours, which is measured, halved and tone-mapped. That takes one
//! program, with all that drivers get wrong: structs as arguments, vectors, local memory, barriers
//! and atomics. Most patches are ramps, on which a pixel that has its neighbour's value shows.

use std::sync::Arc;

use gst_hw_color::{Coding, Conversion, Primaries, Rgb, Scene, Space, Transfer};
use gst_hw_device::error::{Error, Result};
use gst_hw_device::memory::Access;
use gst_hw_device::opencl::{Cache, Context};
use gst_hw_device::transfer::{Engine, Output, Policy};
use gst_hw_device::{Binding, Device};
use gst_video::{VideoFormat, VideoInfo};
use parking_lot::Mutex;

use crate::{Job, Renderer, Siting, Target};

const FROM: Space = Space {
    coding: Coding {
        luma_weights: Some([0.2627, 0.0593]),
        full_range: false,
        depth: 10,
    },
    transfer: Transfer::Pq,
    primaries: Primaries::BT2020,
};
const TO: Space = Space {
    coding: Coding {
        luma_weights: Some([0.2126, 0.0722]),
        full_range: false,
        depth: 8,
    },
    transfer: Transfer::BT1886,
    primaries: Primaries::BT709,
};

/// The codes of the chart's patches.
const CHART: [[[u16; 3]; 4]; 2] = [
    [
        [200, 512, 512],
        [400, 470, 560],
        [500, 540, 480],
        [720, 512, 512],
    ],
    [
        [560, 480, 500],
        [300, 550, 530],
        [620, 500, 525],
        [450, 490, 470],
    ],
];
/// The side of a patch in the result. Only its middle is beyond the reach of the scaler's filter.
const PATCH: usize = 16;
const MIDDLE: std::ops::Range<usize> = 6..10;
const SIZE: [usize; 2] = [PATCH * CHART[0].len(), PATCH * CHART.len()];
/// How a ramp's luma rises with each pixel of the source, across and down. It does so only as far
/// from the patch's centre as the scaler reaches, and only below the codes that set the peak.
const SLOPES: [f64; 2] = [4.0, 6.0];
const RAMP_REACH: f64 = 7.5;
const BRIGHTEST_RAMP: u16 = 600;
/// In codes. The device picks its curve from a table, and rounds.
const TOLERANCE: f64 = 2.0;

/// A new release has other kernels, and is tried afresh.
const CACHE_KEY: &str = concat!("the check of release ", env!("CARGO_PKG_VERSION"));

/// What is wrong with a device's pixels: nothing, if the text is empty.
#[derive(Default)]
struct Verdict(Mutex<Option<String>>);

/// Fails with [`Error::Unfit`] unless the device draws the picture right. The verdict is
/// remembered, on disk too, until the driver changes.
pub fn check_device(device: &Device) -> Result<()> {
    let Some(context) = device.native::<Context>() else {
        return Ok(());
    };
    let verdict = device.kept::<Verdict>();
    let mut verdict = verdict.0.lock();
    if verdict.is_none() {
        let cache = context.cache()?;
        *verdict = Some(match cache.load(CACHE_KEY) {
            Some(text) => String::from_utf8_lossy(&text).into_owned(),
            None => judge(device, &cache)?,
        });
    }
    outcome(device, verdict.as_deref().unwrap_or_default())
}

/// As [`check_device`], whatever is remembered.
pub fn check_device_again(device: &Device) -> Result<()> {
    match device.native::<Context>() {
        Some(context) => outcome(device, &judge(device, &context.cache()?)?),
        None => Ok(()),
    }
}

fn outcome(device: &Device, fault: &str) -> Result<()> {
    match fault {
        "" => Ok(()),
        _ => Err(Error::Unfit(format!("{} {fault}", device.adapter()))),
    }
}

/// Only a verdict on pixels is remembered. A driver that fails may do better next time.
fn judge(device: &Device, cache: &Cache) -> Result<String> {
    let result = match draw(device.with_own_queues()) {
        Err(cause @ Error::Driver { .. }) => {
            let message = format!("{} cannot draw a test picture: {cause}", device.adapter());
            return Err(Error::Unfit(message));
        }
        drawn => drawn?,
    };
    let fault = first_fault(&result).unwrap_or_default();
    cache.store(CACHE_KEY, fault.as_bytes());
    Ok(fault)
}

/// The codes at a place in the source, in pixels from the first one.
fn codes_at(place: [f64; 2]) -> Rgb {
    let side = 2.0 * PATCH as f64;
    let [column, row] = place.map(|at| (at / side) as usize);
    let patch = CHART[row][column];
    let mut codes = patch.map(f64::from);
    if patch[0] <= BRIGHTEST_RAMP {
        for (at, slope) in place.into_iter().zip(SLOPES) {
            codes[0] += slope * (at % side - (side - 1.0) / 2.0).clamp(-RAMP_REACH, RAMP_REACH);
        }
    }
    codes
}

/// The chart as P010, at twice the result's size.
fn picture() -> Vec<u8> {
    let mut samples = Vec::new();
    for (components, step) in [(0..1, 1), (1..3, 2)] {
        for y in (0..2 * SIZE[1]).step_by(step) {
            for x in (0..2 * SIZE[0]).step_by(step) {
                samples.extend_from_slice(&codes_at([x as f64, y as f64])[components.clone()]);
            }
        }
    }
    let stored = samples.into_iter().map(|code| (code as u16) << 6);
    stored.flat_map(u16::to_le_bytes).collect()
}

/// The result, as NV12 with no padding.
fn draw(device: Arc<Device>) -> Result<Vec<u8>> {
    let [width, height] = SIZE.map(|side| side as u32);
    let info = |format, scale: u32| {
        let info = VideoInfo::builder(format, scale * width, scale * height).build();
        info.expect("the format and the size are valid")
    };
    let binding = Binding::new(&gst::Bin::new(), "")?;
    let mut engine = Engine::new(Arc::new(binding), Arc::default());
    let chart = gst::Buffer::from_slice(picture());
    let source = engine.receive(&chart, &info(VideoFormat::P01010le, 2), Access::Read)?;
    let result = engine.allocate(&device, VideoFormat::Nv12, width, height)?;
    let target = Target::frame(&result, Siting::MPEG2)?;
    Renderer::new(device)?.render(&mut engine, source, &Job::new(FROM, TO), &target)?;

    let caps = info(VideoFormat::Nv12, 1).to_caps();
    let mut output = Output::new(&caps.expect("the info is valid"))?;
    let delivery = engine.deliver(result, gst::Buffer::new(), &mut output, Policy::default())?;
    let buffer = delivery.finish()?;
    let bytes = buffer.map_readable();
    Ok(bytes
        .map_err(|cause| Error::driver("mapping", cause))?
        .to_vec())
}

/// What the device should measure. A ramp is about as bright as its centre.
fn scene(conversion: &Conversion) -> Scene {
    let level = |codes: &[u16; 3]| {
        let light = conversion.light(codes.map(f64::from));
        conversion.level_weights().dot(light.into())
    };
    let levels = Vec::from_iter(CHART.as_flattened().iter().map(level));
    // As `measure.cl` takes the average.
    let brightness: f64 = levels.iter().map(|level| level.powf(0.125)).sum();
    Scene {
        peak: levels.iter().copied().fold(0.0, f64::max),
        average: (brightness / levels.len() as f64).powi(8),
    }
}

/// Holds the result against the colour science that the kernels follow.
fn first_fault(result: &[u8]) -> Option<String> {
    let [width, height] = SIZE;
    let conversion = Job::new(FROM, TO).conversion();
    let scene = scene(&conversion);
    let expected_at =
        |x: usize, y: f64| conversion.apply(codes_at([2.0 * x as f64 + 0.5, 2.0 * y + 0.5]), scene);
    let middles = |length| (0..length).filter(|at| MIDDLE.contains(&(at % PATCH)));
    for (x, y) in middles(height).flat_map(|y| middles(width).map(move |x| (x, y))) {
        let (left, top) = (x / 2 * 2, y / 2 * 2);
        let chroma = width * (height + y / 2) + left;
        let codes = [result[width * y + x], result[chroma], result[chroma + 1]];
        // Chroma lies on the first of its two columns, and between its two rows.
        let mut expected = expected_at(left, top as f64 + 0.5);
        expected[0] = expected_at(x, y as f64)[0];
        if (0..3).any(|n| (f64::from(codes[n]) - expected[n]).abs() > TOLERANCE) {
            return Some(format!(
                "computes wrong pixels: {codes:?} for {expected:.0?} in a test picture"
            ));
        }
    }
    None
}
