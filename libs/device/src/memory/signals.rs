//! The allocator's action signals, by which applications in any language reach device frames.

use std::sync::Arc;

use glib::subclass::Signal;
use gst::prelude::*;
use gst_hw_meta::context::EXTERNAL_CONTEXT;

use super::allocator::may_write;
use super::{Access, Allocation, Block, CAT, View};
use crate::device::{
    Api, Buffer, Device, EventHandle, Fence, MemoryHandle, QueueHandle, lasting_context,
    pipeline_device,
};
use crate::error::{Error, Result};

pub fn all() -> Vec<Signal> {
    let memory = gst::Memory::static_type();
    let (handle, flag) = (u64::static_type(), bool::static_type());
    let lent = [
        gst::Element::static_type(),
        String::static_type(),
        handle,
        u64::static_type(),
        glib::Bytes::static_type(),
    ];
    vec![
        getter("describe", &[memory], |arguments| {
            Target::new(arguments)?.describe()
        }),
        action("wait", &[memory], |arguments| {
            Target::new(arguments)?.block.wait(Access::Read)
        }),
        action("begin-access", &[memory, handle, flag], |arguments| {
            let (target, queue, access) = Target::with_access(arguments)?;
            // SAFETY: whoever emits the signal vouches for its handle.
            let mut queue = unsafe { target.device.borrow_queue(QueueHandle(queue)) }?;
            target.block.order(&mut *queue, access)?;
            queue.acquire(&target.buffer)
        }),
        action("end-access", &[memory, handle, flag], |arguments| {
            let (target, queue, access) = Target::with_access(arguments)?;
            // SAFETY: whoever emits the signal vouches for its handle.
            let mut queue = unsafe { target.device.borrow_queue(QueueHandle(queue)) }?;
            queue.release(&target.buffer)?;
            target.block.record(queue.signal()?, access);
            Ok(())
        }),
        action("add-fence", &[memory, handle, flag], |arguments| {
            let (target, event, access) = Target::with_access(arguments)?;
            // SAFETY: whoever emits the signal vouches for its handle.
            let fence = unsafe { target.device.borrow_event(EventHandle(event)) }?;
            target.block.record(fence, access);
            Ok(())
        }),
        getter("wrap", &lent, wrap),
        getter("lasting-devices", &[], |_| Ok(lasting_context())),
        getter(
            "external-context",
            &[gst::Structure::static_type()],
            external_context,
        ),
    ]
}

/// A signal that returns whether it succeeded.
fn action(
    name: &'static str,
    types: &[glib::Type],
    run: fn(&[glib::Value]) -> Result<()>,
) -> Signal {
    signal(name, types, move |arguments| {
        logged(name, run(arguments)).is_some()
    })
}

/// A signal that returns its result, or null.
fn getter<T: 'static>(
    name: &'static str,
    types: &[glib::Type],
    run: fn(&[glib::Value]) -> Result<T>,
) -> Signal
where
    Option<T>: ToValue + StaticType,
{
    signal(name, types, move |arguments| logged(name, run(arguments)))
}

fn signal<T: ToValue + StaticType>(
    name: &str,
    types: &[glib::Type],
    run: impl Fn(&[glib::Value]) -> T + Send + Sync + 'static,
) -> Signal {
    Signal::builder(name)
        .param_types(types.iter().copied())
        .return_type::<T>()
        .action()
        .class_handler(move |values| Some(run(&values[1..]).to_value()))
        .build()
}

fn logged<T>(name: &str, result: Result<T>) -> Option<T> {
    result
        .inspect_err(|error| gst::warning!(CAT, "{name}: {error}"))
        .ok()
}

fn argument<'a, T: glib::value::FromValue<'a>>(
    arguments: &'a [glib::Value],
    index: usize,
) -> Result<T> {
    let missing = |_| Error::Settings(format!("argument {} is null", index + 1));
    arguments[index].get().map_err(missing)
}

/// The device frame in a signal's first argument.
struct Target {
    memory: gst::Memory,
    block: Arc<Block>,
    device: Arc<Device>,
    buffer: Arc<Buffer>,
}

impl Target {
    fn new(arguments: &[glib::Value]) -> Result<Self> {
        let memory: gst::Memory = argument(arguments, 0)?;
        let elsewhere =
            || Error::BadFrame("not a device frame; ask for device memory in the caps".into());
        let view = View::of(&memory).ok_or_else(elsewhere)?;
        let (block, device) = (
            view.block.clone(),
            view.device.clone().ok_or_else(elsewhere)?,
        );
        let buffer = block.buffer(&device)?.ok_or_else(elsewhere)?;
        Ok(Self {
            memory,
            block,
            device,
            buffer,
        })
    }

    fn with_access(arguments: &[glib::Value]) -> Result<(Self, u64, Access)> {
        let target = Self::new(arguments)?;
        let access = match argument(arguments, 2)? {
            false => Access::Read,
            true if may_write(&target.memory) => Access::Write,
            true => {
                let message = "the frame is shared; write to a deep copy, or use hwmap mode=write";
                return Err(Error::BadFrame(message.into()));
            }
        };
        Ok((target, argument(arguments, 1)?, access))
    }

    fn describe(&self) -> Result<gst::Structure> {
        let fence = match self.block.writer() {
            Some(fence) => self.native_handle(&fence)?,
            None => 0,
        };
        let adapter = self.device.adapter();
        Ok(gst::Structure::builder("application/x-hw-memory")
            .field("api", adapter.api.name())
            .field("context", self.device.backend().context().0)
            .field("device", adapter.handle().0)
            .field("handle", self.buffer.handle.0)
            .field("offset", self.memory.offset() as u64)
            .field("fence", fence)
            .build())
    }

    /// The event of an unfinished fence. One that this device cannot wait on is waited for here.
    fn native_handle(&self, fence: &Fence) -> Result<u64> {
        let event = fence
            .event()
            .filter(|event| event.context() == self.device.backend().context());
        match (fence.poll(), event) {
            (None, Some(event)) => Ok(event.handle().0),
            _ => fence.wait().map(|()| 0),
        }
    }
}

/// Language bindings get only a copy of a context's structure, so they cannot fill it in.
fn external_context(arguments: &[glib::Value]) -> Result<gst::Context> {
    let mut context = gst::Context::new(EXTERNAL_CONTEXT, true);
    let fields = context.make_mut().structure_mut();
    for (name, value) in argument::<gst::Structure>(arguments, 0)?.iter() {
        fields.set_value(name, value.clone());
    }
    Ok(context)
}

fn wrap(arguments: &[glib::Value]) -> Result<gst::Memory> {
    let element: gst::Element = argument(arguments, 0)?;
    let name = argument(arguments, 1)?;
    let Some(api) = Api::named_by(name) else {
        let known = Api::ALL.map(Api::name).join(" or ");
        return Err(Error::Settings(format!("{name} is no API; use {known}")));
    };
    let (handle, size) = (
        argument(arguments, 2)?,
        argument::<u64>(arguments, 3)? as usize,
    );
    if handle == 0 || size == 0 {
        return Err(Error::Settings(
            "the handle and the size must not be zero".into(),
        ));
    }
    let owner: Option<glib::Bytes> = argument(arguments, 4)?;

    let device = pipeline_device(&element, api)?;
    // SAFETY: whoever emits the signal vouches for its handle and size.
    let buffer = unsafe { Buffer::borrowed(MemoryHandle(handle), owner) };
    let view = View {
        block: Block::new(Allocation::of_buffer(&device, buffer, size)),
        device: Some(device),
        discard: false,
        stats: Arc::default(),
    };
    Ok(view.into_memory(0..size, None, true))
}
