//! Gives `draw` each frame's tone curve.
//!
//! The host tabulates the curve for every scene that may come, which is just one if the scene is
//! fixed. The device then picks from that table, so the curves are written only in Rust and the
//! host never waits for a measurement.

mod choice;

use std::sync::Arc;

use gst_hw_device::error::Result;
use gst_hw_device::opencl::CommandQueue;
use gst_hw_device::{Device, MemoryHandle};
use parking_lot::Mutex;

pub use self::choice::Choice;
use self::choice::{FIRST_NODE, Family, NODE_SHIFT, NODES, node_level};
use crate::kernel::{Arguments, Kernel, Listing, Processor, Table};

/// A frame is measured in this many tiles each way.
const TILES: usize = 16;
/// The work groups that measure a frame.
pub const MEASURING_GROUPS: usize = TILES * TILES;
/// The size of a `Tone` of `curve.cl`: its segments, its history and its tiles.
const STATE_WORDS: usize = 2 * NODES as usize + (4 + TILES * TILES) + (4 * TILES * TILES + 2);

/// Adds the kernel `choose`, and what `prepare` needs if it `measures`.
pub fn add_to(listing: &mut Listing, measures: bool) {
    listing.define("NODE_SHIFT", NODE_SHIFT);
    listing.define("FIRST_NODE", FIRST_NODE);
    listing.define("NODES", NODES);
    listing.float("FIRST_LEVEL", node_level(0));
    listing.float("LAST_LEVEL", node_level(NODES - 2));
    listing.define("TILES", TILES);
    listing.define("STATE_WORDS", STATE_WORDS);
    listing.include(include_str!("curve.cl"));
    if measures {
        listing.include(include_str!("measure.cl"));
        listing.include(include_str!("adapt.cl"));
    }
}

/// The table that was last made on a device, after room for the state. It takes about 10 ms to
/// make, and most streams want the same.
#[derive(Default)]
struct LatestTable(Mutex<Option<(Family, Vec<f32>)>>);

/// One stream's curve on the device, and what it was chosen from.
pub struct Tone {
    latest_table: Arc<LatestTable>,
    current: Option<(Choice, Table)>,
    /// Whether the next measurement starts a scene, whatever it shows.
    fresh: bool,
}

impl Tone {
    pub fn new(device: &Device) -> Self {
        Self {
            latest_table: device.kept(),
            current: None,
            fresh: true,
        }
    }

    pub fn forget_scene(&mut self) {
        self.fresh = true;
    }

    /// Enqueues what brings the curve up to date, unless that takes the frame's measurement. Gives
    /// the buffer that starts with the curve's segments.
    pub fn update(
        &mut self,
        processor: &Processor,
        (queue, choose): (&mut CommandQueue, &mut Kernel),
        choice: Choice,
    ) -> Result<MemoryHandle> {
        let table = match self.current.take() {
            Some((old, table)) if old == choice => {
                return Ok(self.current.insert((old, table)).1.handle());
            }
            Some((old, table)) if old.family == choice.family => table,
            _ => self.new_table(processor, choice.family)?,
        };
        if let Some(stops) = choice.stops {
            let mut arguments = Arguments::new();
            arguments
                .buffer(table.handle())
                .value(&choice.family.axes)
                .value(&stops);
            // SAFETY: the table was made for these axes, by the constants that the kernel has.
            unsafe { choose.launch(queue, choose.groups(1), &arguments)? };
        }
        self.fresh = true;
        Ok(self.current.insert((choice, table)).1.handle())
    }

    /// Gives `prepare` what it needs to adapt the curve of the last [`Tone::update`] to a frame.
    pub fn add_arguments(&mut self, arguments: &mut Arguments) {
        let (choice, table) = self.current.as_ref().expect("the curve was updated");
        let fresh = i32::from(std::mem::take(&mut self.fresh));
        arguments
            .buffer(table.handle())
            .value(&choice.family.axes)
            .value(&fresh);
    }

    fn new_table(&self, processor: &Processor, family: Family) -> Result<Table> {
        let mut latest = self.latest_table.0.lock();
        latest.take_if(|(made_for, _)| *made_for != family);
        let tabulate = || (family, [vec![0.0; STATE_WORDS], family.tabulate()].concat());
        Table::new(processor, &latest.get_or_insert_with(tabulate).1)
    }
}
