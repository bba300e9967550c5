//! Plays an application that has a CUDA or OpenCL context of its own.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::mpsc;

use cudarc::driver::sys as cu;
use gst_hw_meta::Api;
use gst_hw_meta::context::{CudaHandles, External, OpenClHandles};
use opencl3::command_queue as cl;
use opencl3::event::Event;

use crate::{TIMEOUT, TestDevice};

pub struct App {
    pub api: Api,
    pub context: u64,
    pub device: u64,
    /// The queue that the elements are given.
    pub shared_queue: u64,
    /// The queue for the application's own work.
    pub queue: u64,
    /// CUDA frees these with the context, but OpenCL does not.
    buffers: RefCell<Vec<u64>>,
    events: RefCell<Vec<Event>>,
}

/// Holds up an application's queue until it is opened.
pub enum Gate {
    Cuda(mpsc::Sender<()>),
    OpenCl(Event),
}

impl Gate {
    pub fn open(self) {
        match self {
            Gate::Cuda(sender) => sender.send(()).unwrap(),
            Gate::OpenCl(event) => opencl3::event::set_user_event_status(event.get(), 0).unwrap(),
        }
    }
}

impl App {
    pub fn new(device: &TestDevice) -> Self {
        // SAFETY: each call gets the device's handle, or what the call before it made.
        let (context, [shared_queue, queue]) = unsafe {
            if device.api == Api::Cuda {
                let mut context = ptr::null_mut();
                cu::cuCtxCreate_v2(&mut context, 0, device.handle as i32)
                    .result()
                    .unwrap();
                let streams = [(); 2].map(|()| {
                    let mut stream = ptr::null_mut();
                    cu::cuStreamCreate(&mut stream, 1).result().unwrap();
                    stream as u64
                });
                cu::cuCtxPopCurrent_v2(&mut ptr::null_mut())
                    .result()
                    .unwrap();
                (context as u64, streams)
            } else {
                let id = device.handle as *mut c_void;
                let context =
                    cl3::context::create_context(&[id], ptr::null(), None, ptr::null_mut())
                        .unwrap();
                (
                    context as u64,
                    [(); 2].map(|()| cl::create_command_queue(context, id, 0).unwrap() as u64),
                )
            }
        };
        Self {
            api: device.api,
            context,
            device: device.handle,
            shared_queue,
            queue,
            buffers: RefCell::default(),
            events: RefCell::default(),
        }
    }

    pub fn external(&self) -> External {
        let (context, device, queue) = (self.context, self.device, self.shared_queue);
        External {
            cuda: (self.api == Api::Cuda).then_some(CudaHandles {
                context,
                stream: queue,
            }),
            opencl: (self.api == Api::OpenCl).then_some(OpenClHandles {
                context,
                device,
                queue,
            }),
        }
    }

    pub fn gst_context(&self) -> gst::Context {
        // SAFETY: tests keep the `App` for longer than their pipelines.
        unsafe { self.external().to_context() }
    }

    /// Runs `calls` with the CUDA context current.
    pub fn in_cuda<T>(&self, calls: impl FnOnce() -> T) -> T {
        // SAFETY: the context is alive, and the push is popped.
        unsafe {
            cu::cuCtxPushCurrent_v2(self.context as _).result().unwrap();
            let result = calls();
            cu::cuCtxPopCurrent_v2(&mut ptr::null_mut())
                .result()
                .unwrap();
            result
        }
    }

    /// New device memory that holds `bytes`. It is freed with the `App`.
    pub fn upload(&self, bytes: &[u8]) -> u64 {
        let (source, size) = (bytes.as_ptr().cast::<c_void>(), bytes.len());
        // SAFETY: the copy blocks, and both sides hold `size` bytes.
        unsafe {
            if self.api == Api::OpenCl {
                let flags = cl3::memory::CL_MEM_COPY_HOST_PTR;
                let buffer =
                    cl3::memory::create_buffer(self.context as _, flags, size, source.cast_mut())
                        .unwrap() as u64;
                self.buffers.borrow_mut().push(buffer);
                return buffer;
            }
            self.in_cuda(|| {
                let mut address = 0;
                cu::cuMemAlloc_v2(&mut address, size).result().unwrap();
                cu::cuMemcpyHtoD_v2(address, source, size).result().unwrap();
                cu::cuStreamSynchronize(ptr::null_mut()).result().unwrap();
                address
            })
        }
    }

    /// Enqueues a copy on the application's queue.
    ///
    /// # Safety
    ///
    /// Both handles hold `size` bytes.
    pub unsafe fn copy(&self, from: u64, to: u64, size: usize) {
        // SAFETY: the caller vouches for the handles.
        unsafe {
            match self.api {
                Api::Cuda => self.in_cuda(|| {
                    cu::cuMemcpyDtoDAsync_v2(to, from, size, self.queue as _)
                        .result()
                        .unwrap()
                }),
                Api::OpenCl => {
                    let event = cl::enqueue_copy_buffer(
                        self.queue as _,
                        from as _,
                        to as _,
                        0,
                        0,
                        size,
                        0,
                        ptr::null(),
                    );
                    Event::new(event.unwrap());
                }
            }
        }
    }

    /// Reads device memory once the application's queue has got there.
    ///
    /// # Safety
    ///
    /// The handle holds `size` bytes.
    pub unsafe fn download(&self, from: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0u8; size];
        let target = bytes.as_mut_ptr().cast();
        // SAFETY: the caller vouches for the handle, and each path blocks until the copy has ended.
        unsafe {
            match self.api {
                Api::Cuda => self.in_cuda(|| {
                    cu::cuMemcpyDtoHAsync_v2(target, from, size, self.queue as _)
                        .result()
                        .unwrap();
                    cu::cuStreamSynchronize(self.queue as _).result().unwrap();
                }),
                Api::OpenCl => {
                    let event = cl::enqueue_read_buffer(
                        self.queue as _,
                        from as _,
                        1,
                        0,
                        size,
                        target,
                        0,
                        ptr::null(),
                    );
                    Event::new(event.unwrap());
                }
            }
        }
        bytes
    }

    /// An event after what is now in the application's queue. It is freed with the `App`.
    pub fn event(&self) -> u64 {
        // SAFETY: the queue is alive.
        unsafe {
            if self.api == Api::OpenCl {
                let event =
                    cl::enqueue_marker_with_wait_list(self.queue as _, 0, ptr::null()).unwrap();
                self.events.borrow_mut().push(Event::new(event));
                return event as u64;
            }
            self.in_cuda(|| {
                let mut event = ptr::null_mut();
                cu::cuEventCreate(&mut event, 0).result().unwrap();
                cu::cuEventRecord(event, self.queue as _).result().unwrap();
                event as u64
            })
        }
    }

    /// Stops the application's queue at this point.
    pub fn close_gate(&self) -> Gate {
        unsafe extern "C" fn wait(receiver: *mut c_void) {
            // SAFETY: this is the box made below, and CUDA calls once.
            let receiver = unsafe { Box::from_raw(receiver.cast::<mpsc::Receiver<()>>()) };
            let _ = receiver.recv_timeout((TIMEOUT / 8).into());
        }
        // SAFETY: the context and the queue are alive.
        unsafe {
            if self.api == Api::OpenCl {
                let event =
                    Event::new(opencl3::event::create_user_event(self.context as _).unwrap());
                Event::new(
                    cl::enqueue_barrier_with_wait_list(self.queue as _, 1, &event.get()).unwrap(),
                );
                return Gate::OpenCl(event);
            }
            let (sender, receiver) = mpsc::channel();
            let receiver = Box::into_raw(Box::<mpsc::Receiver<()>>::new(receiver)).cast();
            self.in_cuda(|| {
                cu::cuLaunchHostFunc(self.queue as _, Some(wait), receiver)
                    .result()
                    .unwrap()
            });
            Gate::Cuda(sender)
        }
    }
}

impl Drop for App {
    fn drop(&mut self) {
        // SAFETY: these are the handles that `new` made. A failed test may still have frames.
        unsafe {
            match self.api {
                _ if std::thread::panicking() => {}
                Api::Cuda => cu::cuCtxDestroy_v2(self.context as _).result().unwrap(),
                Api::OpenCl => {
                    for buffer in self.buffers.take() {
                        cl3::memory::release_mem_object(buffer as _).unwrap();
                    }
                    cl::release_command_queue(self.queue as _).unwrap();
                    cl::release_command_queue(self.shared_queue as _).unwrap();
                    cl3::context::release_context(self.context as _).unwrap();
                }
            }
        }
    }
}
