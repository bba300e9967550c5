//! libnvcuvid, loaded at run time.

use std::sync::LazyLock;

use gst_hw_device::cuda;
use gst_hw_device::error::{Error, Result};

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/nvcuvid.rs"));
}

pub const FILE_NAME: &str = "libnvcuvid.so.1";

/// Declares the table of entry points. Each typedef in the headers is an `Option` of a function.
macro_rules! entry_points {
    ($($name:ident: $type:ident,)*) => {
        #[allow(non_snake_case)]
        pub struct Library {
            $(pub $name: <sys::$type as IntoIterator>::Item,)*
            _library: libloading::Library,
        }

        impl Library {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: loading the driver runs only its own initialisers. Each symbol has the
                // type that the headers give it, and is kept together with its library.
                unsafe {
                    let library = libloading::Library::new(FILE_NAME)?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name))?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

entry_points! {
    cuvidGetDecoderCaps: tcuvidGetDecoderCaps,
    cuvidCreateDecoder: tcuvidCreateDecoder,
    cuvidReconfigureDecoder: tcuvidReconfigureDecoder,
    cuvidDestroyDecoder: tcuvidDestroyDecoder,
    cuvidDecodePicture: tcuvidDecodePicture,
    cuvidGetDecodeStatus: tcuvidGetDecodeStatus,
    cuvidMapVideoFrame64: tcuvidMapVideoFrame64,
    cuvidUnmapVideoFrame64: tcuvidUnmapVideoFrame64,
    cuvidCreateVideoParser: tcuvidCreateVideoParser,
    cuvidParseVideoData: tcuvidParseVideoData,
    cuvidDestroyVideoParser: tcuvidDestroyVideoParser,
}

/// The library, which stays loaded: NVIDIA's libraries do not survive being unloaded.
pub fn library() -> Result<&'static Library> {
    static LIBRARY: LazyLock<Result<Library>> = LazyLock::new(|| {
        Library::load().map_err(|cause| {
            Error::NotFound(format!(
                "NVDEC is unavailable: {FILE_NAME} cannot be loaded ({cause}); install the NVIDIA \
                 driver with its video decoding library (in a container, add `video` to \
                 NVIDIA_DRIVER_CAPABILITIES), or let decodebin choose another decoder"
            ))
        })
    });
    LIBRARY.as_ref().map_err(Error::clone)
}

/// Turns a status into an error that names `call`.
pub fn check(call: &'static str, status: sys::CUresult) -> Result<()> {
    const OUT_OF_MEMORY: u32 = cuda::sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32;
    match status {
        sys::CUDA_SUCCESS => Ok(()),
        OUT_OF_MEMORY => Err(Error::OutOfMemory { call }),
        status => Err(Error::driver(call, format!("CUDA error {status}"))),
    }
}

/// Calls the library, and turns the status into an error that names the call.
macro_rules! cuvid {
    ($call:ident($($argument:expr),* $(,)?)) => {
        gst_hw_device::error::fault_point(stringify!($call))
            .and_then(|()| $crate::nvcuvid::library::library())
            .and_then(|library| {
                let status = (library.$call)($($argument),*);
                $crate::nvcuvid::library::check(stringify!($call), status)
            })
    };
}
pub(super) use cuvid;
