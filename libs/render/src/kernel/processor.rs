//! What a device's compiler takes, how its work is best divided, and the programs built for it.

use std::collections::HashMap;
use std::sync::Arc;

use gst_hw_device::Device;
use gst_hw_device::error::{Error, Result};
use gst_hw_device::opencl::{Context, NVIDIA, POCL, cl};
use parking_lot::Mutex;

use super::{BANDS, Kernel, Listing, VECTOR_ALIGNMENT};

/// More work items than this in a group gain nothing.
const LARGEST_GROUP: usize = 256;
/// Subnormal numbers are slow on a CPU, and far darker than black.
const OPTIONS: &str = "-cl-std=CL1.2 -cl-denorms-are-zero -w";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    Standard,
    /// With NVIDIA's inline assembly.
    Nvidia,
    /// With clang's vector extensions, on a CPU.
    ClangCpu,
}

impl Dialect {
    fn of(context: &Context) -> Result<Self> {
        let name = context.platform()?;
        // `FAILPOINTS=gpu-kernels=return` lets the tests run the code for GPUs where there is none.
        fail::fail_point!("gpu-kernels", |_| Ok(Self::Standard));
        Ok(match (name.as_str(), context.is_cpu()) {
            (NVIDIA, _) => Self::Nvidia,
            (POCL | "Intel(R) OpenCL", true) => Self::ClangCpu,
            _ => Self::Standard,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    dialect: Dialect,
    /// The width of the kernels' vectors.
    pub lanes: u32,
    /// The work items that share a tile or a row: a power of two.
    pub group: usize,
}

impl Shape {
    fn of(context: &Context) -> Result<Self> {
        let (dialect, device) = (Dialect::of(context)?, context.device());
        if dialect == Dialect::ClangCpu {
            return Ok(Self {
                dialect,
                lanes: 16,
                group: 1,
            });
        }
        let mut limits = cl("clGetDeviceInfo", || device.max_work_item_sizes())?;
        limits.truncate(2);
        limits.push(cl("clGetDeviceInfo", || device.max_work_group_size())?);
        let shape = Self {
            dialect,
            lanes: 4,
            group: LARGEST_GROUP,
        };
        Ok(limits.into_iter().fold(shape, Self::within))
    }

    /// With groups of at most `limit` work items.
    fn within(self, limit: usize) -> Self {
        let group = self.group.min(1 << limit.max(1).ilog2());
        Self { group, ..self }
    }

    pub fn is_cpu(self) -> bool {
        self.dialect == Dialect::ClangCpu
    }

    /// What every program starts with.
    fn prelude(self) -> Listing {
        let mut prelude = Listing::default();
        prelude.define("LANES", self.lanes);
        prelude.define("GROUP", self.group);
        prelude.define("BANDS", BANDS);
        prelude.flag("NVIDIA", self.dialect == Dialect::Nvidia);
        prelude.include(include_str!("lanes.cl"));
        prelude.include(match self.is_cpu() {
            true => include_str!("cpu.cl"),
            false => include_str!("gpu.cl"),
        });
        prelude.include(include_str!("math.cl"));
        prelude.include(include_str!("../image/image.cl"));
        prelude
    }
}

pub struct Program {
    program: opencl3::program::Program,
    shape: Shape,
}

impl Program {
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Ok(Kernel {
            kernel: cl("clCreateKernel", || {
                opencl3::kernel::Kernel::create(&self.program, name)
            })?,
            shape: self.shape,
            ends_work: false,
        })
    }
}

/// A device's programs, by their text. They are few and slow to build, so all streams share them.
/// Each has a lock of its own, so that building one holds up no stream that needs another.
#[derive(Default)]
struct Programs(Mutex<HashMap<String, Arc<Slot>>>);

type Slot = Mutex<Option<Arc<Program>>>;

#[derive(Clone)]
pub struct Processor {
    pub(super) context: Arc<Context>,
    shape: Shape,
    programs: Arc<Programs>,
}

impl Processor {
    pub fn new(device: &Device) -> Result<Self> {
        let context = device.native::<Context>();
        let context =
            context.ok_or_else(|| Error::Settings(format!("{device:?} is not OpenCL")))?;
        Ok(Self {
            shape: Shape::of(&context)?,
            programs: device.kept(),
            context,
        })
    }

    pub fn is_cpu(&self) -> bool {
        self.shape.is_cpu()
    }

    pub fn lanes(&self) -> u32 {
        self.shape.lanes
    }

    /// The width of a block.
    pub fn run(&self) -> u32 {
        2 * self.shape.lanes
    }

    /// What a source's planes and strides must be multiples of. A CPU loads vectors from anywhere,
    /// which spares ordinary system memory a copy.
    pub fn alignment(&self) -> usize {
        match self.is_cpu() {
            true => 2,
            false => VECTOR_ALIGNMENT as usize,
        }
    }

    /// The most bytes a lane that one load or store may take, in rows that are `aligned` or not.
    pub fn widest_word(&self, aligned: bool) -> u32 {
        match (self.is_cpu(), aligned) {
            (true, _) => 8,
            (false, true) => VECTOR_ALIGNMENT / self.shape.lanes,
            (false, false) => 0,
        }
    }

    pub fn program(&self, listing: &Listing) -> Result<Arc<Program>> {
        let text = listing.text(&Listing::default());
        let slot = self.programs.0.lock().entry(text).or_default().clone();
        let mut slot = slot.lock();
        if let Some(program) = &*slot {
            return Ok(program.clone());
        }
        Ok(slot.insert(Arc::new(self.build(listing)?)).clone())
    }

    /// A kernel that takes many registers may allow smaller groups than its device does. That shows
    /// only once it is built.
    fn build(&self, listing: &Listing) -> Result<Program> {
        let mut shape = self.shape;
        loop {
            let text = listing.text(&shape.prelude());
            let program = self.context.build(&text, OPTIONS)?;
            let mut allowed = shape;
            let kernels = cl("clCreateKernelsInProgram", || {
                opencl3::kernel::create_program_kernels(&program)
            })?;
            for kernel in kernels {
                allowed = allowed.within(cl("clGetKernelWorkGroupInfo", || {
                    kernel.get_work_group_size(self.context.device().id())
                })?);
            }
            if allowed.group == shape.group {
                return Ok(Program { program, shape });
            }
            shape = allowed;
        }
    }
}
