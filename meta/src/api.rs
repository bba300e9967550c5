//! The APIs through which frames on a device are reached.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Cuda,
    OpenCl,
}

impl Api {
    pub const ALL: [Api; 2] = [Api::Cuda, Api::OpenCl];

    /// The name in `device` properties, `stats` and the allocator's signals.
    pub fn name(self) -> &'static str {
        match self {
            Api::Cuda => "cuda",
            Api::OpenCl => "opencl",
        }
    }

    /// The caps feature of frames in this API's memory.
    pub fn caps_feature(self) -> &'static str {
        match self {
            Api::Cuda => "memory:HwCuda",
            Api::OpenCl => "memory:HwOpenCL",
        }
    }

    /// The API in a name such as `cuda` or `opencl:1`.
    pub fn named_by(text: &str) -> Option<Api> {
        let name = text.split(':').next()?;
        Api::ALL.into_iter().find(|api| api.name() == name)
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
