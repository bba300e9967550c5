//! The drivers' raw handles. Holding one proves nothing, so whatever hands one to a driver is
//! `unsafe`.

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub struct $name(pub u64);

        impl $name {
            pub fn from_ptr<T>(pointer: *mut T) -> Self {
                Self(pointer as u64)
            }

            pub fn as_ptr<T>(self) -> *mut T {
                self.0 as *mut T
            }
        }
    )*};
}

handles! {
    /// A `CUdevice` or `cl_device_id`.
    AdapterHandle,
    /// A `CUcontext` or `cl_context`.
    ContextHandle,
    /// A `CUstream` or `cl_command_queue`.
    QueueHandle,
    /// A `CUevent` or `cl_event`.
    EventHandle,
    /// A `CUdeviceptr` or `cl_mem`.
    MemoryHandle,
}
