//! The contexts through which pipelines share devices.

/// Carries a pipeline's devices between its elements. To make two pipelines share them, take this
/// context from one that has started and set it on the other.
pub const DEVICE_CONTEXT: &str = "gst.hw.device";
/// Carries an application's own handles. See [`External`].
pub const EXTERNAL_CONTEXT: &str = "gst.hw.external";

/// A new [`DEVICE_CONTEXT`], to set on pipelines before they start. The devices that they open then
/// stay open, with their idle decoders, compiled programs and spare memory, until the context and its
/// last pipeline and frame are gone. `None` until the `hw` plugin is loaded.
pub fn lasting_devices() -> Option<gst::Context> {
    use gst::prelude::*;
    gst::Allocator::find(Some(crate::frame::ALLOCATOR))?.emit_by_name("lasting-devices", &[])
}

/// An application's own contexts, on which the elements then work.
///
/// Set [`External::to_context`] on the pipeline before it starts, or on an element that posts
/// `need-context`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct External {
    pub cuda: Option<CudaHandles>,
    pub opencl: Option<OpenClHandles>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CudaHandles {
    /// A `CUcontext`. It is never destroyed, and must outlive the pipeline and its frames.
    pub context: u64,
    /// A `CUstream` for the elements' work. With zero or a default stream they make their own.
    pub stream: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OpenClHandles {
    /// A `cl_context`.
    pub context: u64,
    /// A `cl_device_id`, or zero for the queue's.
    pub device: u64,
    /// A `cl_command_queue` for the elements' work. With zero they make their own.
    pub queue: u64,
}

/// Why a context does not describe usable handles.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum InvalidContext {
    #[error("{0} must be an integer")]
    NotAnInteger(&'static str),
    #[error("{0} is missing")]
    Missing(&'static str),
}

impl External {
    /// # Safety
    ///
    /// The elements pass the handles to the drivers, so each must be valid, or zero where that is
    /// allowed, for as long as the pipeline or one of its frames exists.
    pub unsafe fn to_context(self) -> gst::Context {
        let mut context = gst::Context::new(EXTERNAL_CONTEXT, true);
        let fields = context.make_mut().structure_mut();
        if let Some(cuda) = self.cuda {
            fields.set("cuda-context", cuda.context);
            fields.set("cuda-stream", cuda.stream);
        }
        if let Some(opencl) = self.opencl {
            fields.set("cl-context", opencl.context);
            fields.set("cl-device", opencl.device);
            fields.set("cl-queue", opencl.queue);
        }
        context
    }

    pub fn from_context(context: &gst::ContextRef) -> Result<Self, InvalidContext> {
        use InvalidContext::Missing;
        let field = |name| handle(context.structure(), name);
        let cuda = match (field("cuda-context")?, field("cuda-stream")?) {
            (0, 0) => None,
            (0, _) => return Err(Missing("cuda-context")),
            (context, stream) => Some(CudaHandles { context, stream }),
        };
        let opencl = match (
            field("cl-context")?,
            field("cl-device")?,
            field("cl-queue")?,
        ) {
            (0, 0, 0) => None,
            (0, _, _) => return Err(Missing("cl-context")),
            (_, 0, 0) => return Err(Missing("cl-device or cl-queue")),
            (context, device, queue) => Some(OpenClHandles {
                context,
                device,
                queue,
            }),
        };
        if cuda.is_none() && opencl.is_none() {
            return Err(Missing("cuda-context or cl-context"));
        }
        Ok(Self { cuda, opencl })
    }
}

/// Language bindings each pick their own integer type, so any is taken.
fn handle(fields: &gst::StructureRef, name: &'static str) -> Result<u64, InvalidContext> {
    use glib::Type;
    const INTEGERS: [Type; 6] = [
        Type::U64,
        Type::I64,
        Type::U32,
        Type::I32,
        Type::U_LONG,
        Type::I_LONG,
    ];
    let Ok(value) = fields.value(name) else {
        return Ok(0);
    };
    let wide = value
        .transform::<u64>()
        .ok()
        .filter(|_| INTEGERS.contains(&value.type_()));
    wide.and_then(|wide| wide.get().ok())
        .ok_or(InvalidContext::NotAnInteger(name))
}
