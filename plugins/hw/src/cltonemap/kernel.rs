//! Builds and launches the element's kernels on one device.

use std::fmt::{Display, Write};
use std::sync::Arc;

use bytemuck::NoUninit;
use cl3::kernel::set_kernel_arg;
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;

use gst_hw_device::error::Result;
use gst_hw_device::opencl::{CommandQueue, Context, cl};

/// The source text that a program is specialised with.
#[derive(Default)]
pub struct Defines(String);

impl Defines {
    pub fn set(&mut self, name: impl Display, value: impl Display) {
        writeln!(self.0, "#define {name} {value}").expect("writing to a string succeeds");
    }

    pub fn flag(&mut self, name: &str, value: bool) {
        self.set(name, u8::from(value));
    }

    pub fn float(&mut self, name: &str, value: f64) {
        self.set(name, format_args!("({:e}f)", value as f32));
    }

    /// Defines `name(x)`, by Horner's rule.
    pub fn polynomial(&mut self, name: &str, terms: &[f64]) {
        let terms = terms
            .iter()
            .rev()
            .map(|&term| format!("{:e}f", term as f32));
        let body = terms.reduce(|inner, term| format!("({term} + x * {inner})"));
        self.set(format_args!("{name}(x)"), body.unwrap_or_default());
    }
}

/// `FAILPOINTS=gpu-kernels=return` lets the tests run the code for GPUs where there is none.
fn is_cpu(context: &Context) -> bool {
    fail::fail_point!("gpu-kernels", |_| false);
    context.is_cpu()
}

/// A CPU shares any picture's rows among this many work items. PoCL can abort if a kernel is given
/// a larger grid than ever before while another stream runs it.
const BANDS: usize = 256;

/// How work is best divided on a device.
#[derive(Clone)]
pub struct Processor {
    context: Arc<Context>,
    pub is_cpu: bool,
    /// The width of the kernels' vectors.
    pub lanes: u32,
    /// The work items that share a tile or a row.
    group: usize,
}

impl Processor {
    pub fn new(context: Arc<Context>) -> Self {
        let is_cpu = is_cpu(&context);
        let (lanes, group) = if is_cpu { (16, 1) } else { (4, 256) };
        Self {
            context,
            is_cpu,
            lanes,
            group,
        }
    }

    /// What the input's planes and strides must be multiples of. A CPU loads vectors from anywhere,
    /// which spares ordinary system memory a copy.
    pub fn alignment(&self) -> usize {
        if self.is_cpu { 2 } else { 16 }
    }

    /// Builds `sources` for frames whose rows are `aligned` to 16 bytes, or not.
    pub fn build(&self, mut defines: Defines, aligned: bool, sources: &[&str]) -> Result<Program> {
        let is_cpu = self.is_cpu;
        defines.flag("CPU", is_cpu);
        defines.set("LANES", self.lanes);
        defines.set("BANDS", BANDS);
        defines.set("GROUP", self.group);
        defines.set(
            "WIDEST_WORD",
            if is_cpu { 8 } else { 4 * u8::from(aligned) },
        );
        let common = [
            &defines.0,
            include_str!("kernels/lanes.cl"),
            include_str!("kernels/planes.cl"),
        ];
        // Subnormal numbers are slow on a CPU, and far darker than black.
        let options = "-cl-std=CL1.2 -cl-denorms-are-zero -w";
        self.context.build(&[&common, sources].concat(), options)
    }

    /// The grid for `runs` by `rows` pieces of work. On a CPU, one work item loops over whole rows.
    /// The group's size never changes, as PoCL compiles for each.
    pub fn grid(&self, runs: u32, rows: u32) -> Grid {
        if self.is_cpu {
            return self.groups(BANDS);
        }
        let (global, local) = ([runs as usize, rows as usize, 1], [32, 4, 1]);
        (
            [0, 1, 2].map(|axis| global[axis].next_multiple_of(local[axis])),
            local,
        )
    }

    /// How many groups share `rows` rows, where a row is one group's work.
    pub fn shares(&self, rows: u32) -> usize {
        if self.is_cpu { BANDS } else { rows as usize }
    }

    pub fn groups(&self, count: usize) -> Grid {
        ([self.group, count, 1], [self.group, 1, 1])
    }

    /// Memory that starts as a copy of `contents`.
    pub fn table<T: NoUninit>(&self, contents: &[T]) -> Result<Table> {
        let bytes: &[u8] = bytemuck::cast_slice(contents);
        let flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
        // SAFETY: the driver only reads `bytes`, and only during the call.
        cl("clCreateBuffer", || unsafe {
            Buffer::create(
                self.context.raw(),
                flags,
                bytes.len(),
                bytes.as_ptr().cast_mut().cast(),
            )
        })
        .map(Table)
    }
}

/// The driver keeps the memory for as long as enqueued kernels need it.
pub struct Table(Buffer<u8>);

impl Table {
    pub fn handle(&self) -> u64 {
        self.0.get() as u64
    }
}

/// The work items in all, and in a group.
pub type Grid = ([usize; 3], [usize; 3]);

pub struct Kernel {
    kernel: opencl3::kernel::Kernel,
    ends_frame: bool,
}

/// The bytes of a kernel's argument. That of a buffer is its handle, or 0 for none.
pub use bytemuck::bytes_of as arg;

impl Kernel {
    pub fn new(program: &Program, name: &str) -> Result<Self> {
        Ok(Self {
            kernel: cl("clCreateKernel", || {
                opencl3::kernel::Kernel::create(program, name)
            })?,
            ends_frame: false,
        })
    }

    /// Marks the kernel that runs last for each frame.
    pub fn ending_frame(self) -> Self {
        Self {
            ends_frame: true,
            ..self
        }
    }

    /// # Safety
    ///
    /// The arguments must have the kernel's types, and describe its buffers truly.
    pub unsafe fn launch(
        &mut self,
        queue: &mut CommandQueue,
        grid: Grid,
        arguments: &[&[u8]],
    ) -> Result<()> {
        for (index, bytes) in (0..).zip(arguments) {
            // SAFETY: the driver copies the bytes, and the caller vouches for their meaning.
            cl("clSetKernelArg", || unsafe {
                set_kernel_arg(self.kernel.get(), index, bytes.len(), bytes.as_ptr().cast())
            })?;
        }
        // SAFETY: the kernels check their place in the grid against the arguments.
        unsafe { queue.launch(&self.kernel, grid, self.ends_frame) }
    }
}
