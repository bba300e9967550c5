//! The processors that the drivers report, and the `device` property's way to name one.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::{AdapterHandle, Api, Backend, cuda, opencl};
use crate::error::{Error, Result};

/// Equal for the CUDA and OpenCL views of one GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Identity {
    Gpu(uuid::Uuid),
    /// A processor with no UUID of its own, by its `cl_device_id`.
    Other(AdapterHandle),
}

/// A processor as one API lists it, before any context exists.
#[derive(Debug, Clone)]
pub struct Adapter {
    pub api: Api,
    /// The `N` of `cuda:N` or `opencl:N`.
    pub index: usize,
    /// Only a driver's list gives one, so it is valid.
    pub(super) handle: AdapterHandle,
    pub name: String,
    pub identity: Identity,
    pub is_cpu: bool,
}

impl Adapter {
    pub fn handle(&self) -> AdapterHandle {
        self.handle
    }

    /// The value of the `device` property that names this adapter.
    pub fn selector(&self) -> String {
        format!("{}:{}", self.api, self.index)
    }

    pub(super) fn open(&self) -> Result<Arc<dyn Backend>> {
        Ok(match self.api {
            Api::Cuda => Arc::new(cuda::Context::primary(self)?),
            Api::OpenCl => Arc::new(opencl::Context::new(self)?),
        })
    }

    fn is_named(&self, selector: &str) -> bool {
        let uuid = selector.strip_prefix("GPU-").unwrap_or(selector).parse();
        selector == self.selector()
            || (selector == "opencl:cpu" && self.is_cpu)
            || uuid.is_ok_and(|uuid| self.identity == Identity::Gpu(uuid))
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.selector(), self.name)
    }
}

/// Each API's adapters, best first. A driver is loaded only when its list is first needed.
#[derive(Default)]
pub struct Inventory {
    cuda: OnceLock<Result<Vec<Adapter>>>,
    opencl: OnceLock<Result<Vec<Adapter>>>,
}

impl Inventory {
    /// Never empty: the error says why there is nothing, and what to install.
    pub fn list(&self, api: Api) -> Result<&[Adapter]> {
        let list = match api {
            Api::Cuda => self.cuda.get_or_init(cuda::adapters),
            Api::OpenCl => self.opencl.get_or_init(opencl::adapters),
        };
        list.as_deref().map_err(Error::clone)
    }

    fn all(&self) -> impl Iterator<Item = &Adapter> {
        let lists = Api::ALL.into_iter().filter_map(|api| self.list(api).ok());
        lists.flatten()
    }

    /// A GPU before a CPU.
    pub fn best(&self) -> Result<&Adapter> {
        match self.all().next() {
            Some(adapter) => Ok(adapter),
            None => Err(self.not_found("a device")),
        }
    }

    pub fn find(&self, api: Api, identity: Identity) -> Result<&Adapter> {
        let found = self.list(api)?.iter().find(|a| a.identity == identity);
        found.ok_or_else(|| {
            let known = self.all().find(|adapter| adapter.identity == identity);
            let name = known.map_or("the chosen device".into(), Adapter::to_string);
            self.not_found(&format!("the {api} view of {name}"))
        })
    }

    /// The adapter that a `device` property names.
    pub fn select(&self, selector: &str) -> Result<&Adapter> {
        let apis = Api::named_by(selector).map_or(Api::ALL.to_vec(), |api| vec![api]);
        let lists = apis.into_iter().filter_map(|api| self.list(api).ok());
        let found = lists.flatten().find(|adapter| adapter.is_named(selector));
        found.ok_or_else(|| self.not_found(selector))
    }

    fn not_found(&self, wanted: &str) -> Error {
        let present: Vec<_> = self.all().map(Adapter::to_string).collect();
        let present = match present.as_slice() {
            [] => "none".into(),
            present => present.join(", "),
        };
        let mut message = format!("{wanted} not found; present: {present}");
        for missing in Api::ALL.into_iter().filter_map(|api| self.list(api).err()) {
            message += &format!("; {missing}");
        }
        Error::NotFound(message)
    }
}
