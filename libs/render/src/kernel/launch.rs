//! Launches kernels, on grids that suit the shape they were built in.

use bytemuck::NoUninit;
use cl3::kernel::set_kernel_arg;
use gst_hw_device::MemoryHandle;
use gst_hw_device::error::Result;
use gst_hw_device::opencl::{CommandQueue, cl};

use super::BANDS;
use super::processor::Shape;

/// A kernel's arguments, in order.
pub struct Arguments {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Arguments {
    pub fn new() -> Self {
        Self {
            bytes: Vec::with_capacity(1024),
            ends: Vec::with_capacity(16),
        }
    }

    pub fn value(&mut self, value: &impl NoUninit) -> &mut Self {
        self.bytes.extend(bytemuck::bytes_of(value));
        self.ends.push(self.bytes.len());
        self
    }

    /// `None` is for a buffer that the kernel does not read.
    pub fn buffer(&mut self, buffer: impl Into<Option<MemoryHandle>>) -> &mut Self {
        self.value(&buffer.into().map_or(0, |handle| handle.0 as usize))
    }
}

/// The work items in all, and in a group.
#[derive(Clone, Copy)]
pub struct Grid([usize; 3], [usize; 3]);

pub struct Kernel {
    pub(super) kernel: opencl3::kernel::Kernel,
    pub(super) shape: Shape,
    /// Whether it is the last command before a fence.
    pub(super) ends_work: bool,
}

impl Kernel {
    /// Marks the kernel that runs last for each frame.
    pub fn ending_work(self) -> Self {
        Self {
            ends_work: true,
            ..self
        }
    }

    /// The grid for the blocks of a picture of this size. A kernel that `reads_columns` gets tall
    /// work groups, so that neighbouring work items share their cache lines on both sides.
    pub fn blocks(&self, [width, height]: [u32; 2], reads_columns: bool) -> Grid {
        if self.shape.is_cpu() {
            return self.groups(BANDS);
        }
        let items = self.shape.group.min(128);
        let across = items.min(if reads_columns { 4 } else { 32 });
        let local = [across, items / across, 1];
        let blocks = [width.div_ceil(2 * self.shape.lanes), height.div_ceil(2), 1];
        let global = [0, 1, 2].map(|axis| (blocks[axis] as usize).next_multiple_of(local[axis]));
        Grid(global, local)
    }

    /// How many work groups share `rows` rows, where a row is one group's work.
    pub fn shares(&self, rows: u32) -> usize {
        match self.shape.is_cpu() {
            true => BANDS,
            false => rows as usize,
        }
    }

    pub fn groups(&self, count: usize) -> Grid {
        Grid([self.shape.group, count, 1], [self.shape.group, 1, 1])
    }

    /// # Safety
    ///
    /// The arguments must have the kernel's types, and describe its buffers truly.
    pub unsafe fn launch(
        &mut self,
        queue: &mut CommandQueue,
        Grid(global, local): Grid,
        arguments: &Arguments,
    ) -> Result<()> {
        let mut start = 0;
        for (index, &end) in (0..).zip(&arguments.ends) {
            let bytes = &arguments.bytes[start..end];
            // SAFETY: the driver copies the bytes, and the caller vouches for their meaning.
            cl("clSetKernelArg", || unsafe {
                set_kernel_arg(self.kernel.get(), index, bytes.len(), bytes.as_ptr().cast())
            })?;
            start = end;
        }
        // SAFETY: the kernels check their place in the grid against the arguments.
        unsafe { queue.launch(&self.kernel, (global, local), self.ends_work) }
    }
}
