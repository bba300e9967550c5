//! A finished tensor, and what is known of its frames.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use gst::buffer::{MappedBuffer, Writable};
use gst_hw_meta::batch::{self, Slot};
use gst_hw_meta::frame::DeviceMemory;

use crate::error::{Error, Result};
use crate::options::DataType;
use crate::{cuda, process};

/// Its memory goes back to its pool when it is dropped.
pub struct Batch {
    pixels: Pixels,
    address: usize,
    /// The number of the GPU whose memory it is.
    pub gpu: Option<u32>,
    pub data_type: DataType,
    /// Outermost first.
    pub shape: Vec<usize>,
    pub slots: Vec<Slot>,
    /// In seconds.
    pub times: Vec<f64>,
    is_lent: AtomicBool,
}

enum Pixels {
    None,
    Host(MappedBuffer<Writable>),
    Cuda(gst::Buffer),
}

impl Batch {
    pub fn empty(gpu: Option<u32>, data_type: DataType, frame_shape: &[usize]) -> Self {
        Self {
            pixels: Pixels::None,
            address: 0,
            gpu,
            data_type,
            shape: [&[0], frame_shape].concat(),
            slots: Vec::new(),
            times: Vec::new(),
            is_lent: AtomicBool::new(false),
        }
    }

    /// Waits for the pixels of a buffer from `cltensor`. The slots that are left over are cut off.
    pub fn finished(buffer: gst::Buffer, caps: &gst::CapsRef, gpu: Option<u32>) -> Result<Self> {
        let field = |name| {
            caps.structure(0)
                .and_then(|fields| fields.get::<&str>(name).ok())
        };
        let data_type = DataType::ALL
            .into_iter()
            .find(|known| Some(known.name()) == field("types"));
        let dimensions = field("dimensions").unwrap_or_default().rsplit(':');
        let frame_shape = Vec::from_iter(dimensions.skip(1).flat_map(str::parse::<usize>));

        let mut batch = Self::empty(gpu, data_type.unwrap_or_default(), &frame_shape);
        batch.slots = batch::slots(&buffer).unwrap_or_default();
        batch.shape[0] = batch.slots.len();
        if gpu.is_none() {
            return batch.on_host(buffer);
        }
        let memory = DeviceMemory::of(&buffer).filter(|memory| memory.wait().is_ok());
        batch.address = memory
            .map(|memory| memory.handle + memory.offset)
            .ok_or_else(failed)? as usize;
        batch.pixels = Pixels::Cuda(buffer);
        Ok(batch)
    }

    fn on_host(mut self, buffer: gst::Buffer) -> Result<Self> {
        let mut bytes = buffer.into_mapped_buffer_writable().map_err(|_| failed())?;
        self.address = bytes.as_mut_ptr().expose_provenance();
        self.pixels = Pixels::Host(bytes);
        Ok(self)
    }

    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.data_type.bytes()
    }

    /// The address for another library, which must hold the batch for as long as it uses that.
    pub fn lend(&self) -> *mut std::ffi::c_void {
        self.is_lent.store(true, SeqCst);
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    pub fn copy_to_host(&self) -> Result<Self> {
        let mut copy = Self::empty(None, self.data_type, &[]);
        copy.shape.clone_from(&self.shape);
        let bytes = match &self.pixels {
            Pixels::None => return Ok(copy),
            Pixels::Host(bytes) => bytes[..self.bytes()].to_vec(),
            Pixels::Cuda(buffer) => {
                process::DRIVERS.check()?;
                cuda::download(&DeviceMemory::of(buffer).ok_or_else(failed)?, self.bytes())?
            }
        };
        copy.on_host(gst::Buffer::from_mut_slice(bytes))
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if process::DRIVERS.is_parent() {
            // Freeing it would call a driver whose threads are gone.
            return std::mem::forget(std::mem::replace(&mut self.pixels, Pixels::None));
        }
        if let (Pixels::Cuda(buffer), true) = (&self.pixels, *self.is_lent.get_mut()) {
            DeviceMemory::of(buffer).inspect(cuda::fence_all_streams);
        }
    }
}

fn failed() -> Error {
    Error::System("the device failed to draw the frames; GST_DEBUG=hwmemory:2 shows why".into())
}
