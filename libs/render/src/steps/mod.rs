//! The steps of `draw`, which each block of the target goes through in turn.
//!
//! A step is a function in a `.cl` file, and a [`Step`] that adds it to a program and gives it its
//! arguments. [`Plan`](crate::plan::Plan) lists the steps that a job needs.

mod blend;
mod borders;
mod color;
pub mod light;
mod read;
pub mod reshape;
pub mod sample;
mod write;

pub use blend::Blend;
pub use borders::Borders;
pub use color::ConvertColors;
use gst_hw_device::MemoryHandle;
pub use read::Read;
pub use sample::TakeSamples;
pub use write::Write;

use crate::image::Image;
use crate::kernel::{Arguments, Listing};
use crate::overlay::Strips;

/// What changes from frame to frame.
pub struct Inputs {
    /// The source, or its resampled copy, in its orientation.
    pub picture: (MemoryHandle, Image),
    pub reshaping_curves: Option<MemoryHandle>,
    pub tone_curve: Option<MemoryHandle>,
    pub canvas: (Option<MemoryHandle>, Strips),
    /// With the byte that the target's offsets count from.
    pub target: (MemoryHandle, u64),
}

pub trait Step: Send {
    fn add_to(&self, draw: &mut Draw);

    /// Gives a value for each parameter that [`Step::add_to`] declared.
    fn add_arguments(&self, inputs: &Inputs, arguments: &mut Arguments);
}

/// The kernel `draw`, as the steps put it together.
pub struct Draw<'a> {
    pub listing: &'a mut Listing,
    parameters: Vec<&'static str>,
    /// What runs once for the blocks of a strip that lie above each other.
    before_column: &'static str,
    body: String,
}

impl<'a> Draw<'a> {
    /// Adds the kernel to `listing`.
    pub fn compose(listing: &'a mut Listing, steps: &[Box<dyn Step>]) {
        listing.include(include_str!("block.cl"));
        let mut draw = Self {
            listing,
            parameters: Vec::new(),
            before_column: "",
            body: String::new(),
        };
        for step in steps {
            step.add_to(&mut draw);
        }
        let (listing, parameters) = (draw.listing, draw.parameters);
        listing.define("PARAMETERS", parameters.join(", "));
        listing.define("ARGUMENTS", names(&parameters));
        listing.define("BEFORE_COLUMN", draw.before_column);
        listing.define("STEPS", draw.body);
        listing.include(include_str!("draw.cl"));
    }

    /// Calls `function` with the block, and with these new parameters of the kernel.
    fn call(&mut self, function: &str, parameters: &[&'static str]) {
        self.parameters.extend(parameters);
        self.body += &format!("{function}(&block, {}); ", names(parameters));
    }

    /// Skips the steps so far for a block unless `condition` holds.
    fn only_if(&mut self, condition: &str) {
        self.body = format!("if ({condition}) {{ {} }} ", self.body);
    }
}

fn names(declarations: &[&str]) -> String {
    let name = |declaration: &&str| declaration.rsplit([' ', '*']).next().map(String::from);
    let names: Vec<_> = declarations.iter().filter_map(name).collect();
    names.join(", ")
}
