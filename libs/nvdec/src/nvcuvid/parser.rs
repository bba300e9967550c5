//! NVIDIA's bitstream parser, which runs on the CPU and tells a decoder what to do.

use std::ffi::{c_int, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::ptr::{self, NonNull};

use super::library::{cuvid, library, sys};
use gst_hw_device::error::{Error, Result, fault_point};

/// Why a callback stops the parser.
pub enum Refusal {
    /// The data is bad, but later data may be good.
    Damage,
    Fatal(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// What the parser calls, always from within [`Parser::parse`] or [`Parser::finish`].
pub trait Callbacks {
    /// A new format, with AV1's largest frame size. Returns the number of surfaces to cycle through.
    fn sequence(
        &mut self,
        format: &sys::CUVIDEOFORMAT,
        largest: Option<(u32, u32)>,
    ) -> Result<u32, Refusal>;

    fn decode(&mut self, picture: &mut sys::CUVIDPICPARAMS) -> Result<(), Refusal>;

    fn display(&mut self, picture: &sys::CUVIDPARSERDISPINFO);
}

/// One call into the parser.
struct Call<'a> {
    callbacks: &'a mut dyn Callbacks,
    refusal: Option<Refusal>,
}

/// What the parser's user data points to: the [`Call`] in progress.
type Slot = *mut c_void;

pub struct Parser {
    handle: sys::CUvideoparser,
    slot: NonNull<Slot>,
}

impl Parser {
    pub fn new(codec: sys::cudaVideoCodec) -> Result<Self> {
        let mut parser = Self {
            handle: ptr::null_mut(),
            slot: NonNull::from(Box::leak(Box::new(ptr::null_mut()))),
        };
        let mut settings = sys::CUVIDPARSERPARAMS {
            CodecType: codec,
            ulMaxNumDecodeSurfaces: 1,
            // Decode even the worst picture; its status says that it was damaged.
            ulErrorThreshold: 100,
            // We pipeline by copying late instead, which costs no delay when input is slow.
            ulMaxDisplayDelay: 0,
            pUserData: parser.slot.as_ptr().cast(),
            pfnSequenceCallback: Some(on_sequence),
            pfnDecodePicture: Some(on_decode),
            pfnDisplayPicture: Some(on_display),
            ..Default::default()
        };
        // SAFETY: both arguments are writable, and the slot outlives the parser.
        unsafe { cuvid!(cuvidCreateVideoParser(&mut parser.handle, &mut settings))? };
        Ok(parser)
    }

    /// Reads data that ends with the end of a picture.
    pub fn parse(&mut self, data: &[u8], callbacks: &mut dyn Callbacks) -> Result<(), Refusal> {
        self.send(data, sys::CUVID_PKT_ENDOFPICTURE, callbacks)
    }

    /// Displays the pictures that are still held back.
    pub fn finish(mut self, callbacks: &mut dyn Callbacks) -> Result<(), Refusal> {
        self.send(&[], sys::CUVID_PKT_ENDOFSTREAM, callbacks)
    }

    fn send(
        &mut self,
        data: &[u8],
        flags: sys::CUvideopacketflags,
        callbacks: &mut dyn Callbacks,
    ) -> Result<(), Refusal> {
        fault_point("cuvidParseVideoData")?;
        let parse = library()?.cuvidParseVideoData;
        let mut packet = sys::CUVIDSOURCEDATAPACKET {
            flags: flags.into(),
            payload_size: data.len() as _,
            payload: data.first().map_or(ptr::null(), |_| data.as_ptr()),
            timestamp: 0,
        };
        let mut call = Call {
            callbacks,
            refusal: None,
        };
        // SAFETY: the parser and the slot are alive. The callbacks run only during this call,
        // while nothing else touches `call`.
        let status = unsafe {
            self.slot.write((&raw mut call).cast());
            let status = parse(self.handle, &mut packet);
            self.slot.write(ptr::null_mut());
            status
        };
        match call.refusal {
            Some(refusal) => Err(refusal),
            None if status == sys::CUDA_SUCCESS => Ok(()),
            None => Err(Refusal::Damage),
        }
    }
}

impl Drop for Parser {
    fn drop(&mut self) {
        if let Ok(library) = library()
            && !self.handle.is_null()
        {
            // SAFETY: we made the parser, and it is not used again.
            unsafe { (library.cuvidDestroyVideoParser)(self.handle) };
        }
        // SAFETY: this is the box that `new` leaked, and its only other user is gone.
        drop(unsafe { Box::from_raw(self.slot.as_ptr()) });
    }
}

/// Runs one callback, unless an earlier one of this call has refused. Zero tells the parser to stop.
///
/// # Safety
///
/// `user_data` is a parser's slot.
unsafe fn dispatch(
    user_data: *mut c_void,
    callback: impl FnOnce(&mut dyn Callbacks) -> Result<u32, Refusal>,
) -> c_int {
    // SAFETY: the slot is null, or points to the `Call` on the stack of `Parser::send`.
    let call = unsafe { user_data.cast::<Slot>().read().cast::<Call>().as_mut() };
    let Some(call) = call.filter(|call| call.refusal.is_none()) else {
        return 0;
    };
    let panicked = |_| Err(Error::driver("a parser callback", "it panicked").into());
    match panic::catch_unwind(AssertUnwindSafe(|| callback(call.callbacks)))
        .unwrap_or_else(panicked)
    {
        Ok(answer) => answer as c_int,
        Err(refusal) => {
            call.refusal = Some(refusal);
            0
        }
    }
}

unsafe extern "C" fn on_sequence(user_data: *mut c_void, format: *mut sys::CUVIDEOFORMAT) -> c_int {
    // SAFETY: the parser passes its user data and a valid format. With AV1 and extra bytes, that
    // is the start of a `CUVIDEOFORMATEX`.
    unsafe {
        let extended =
            (*format).codec == sys::cudaVideoCodec_AV1 && (*format).seqhdr_data_length > 0;
        let largest = extended.then(|| {
            let header = &raw const (*format.cast::<sys::CUVIDEOFORMATEX>())
                .__bindgen_anon_1
                .av1;
            ((*header).max_width, (*header).max_height)
        });
        dispatch(user_data, |callbacks| callbacks.sequence(&*format, largest))
    }
}

unsafe extern "C" fn on_decode(user_data: *mut c_void, picture: *mut sys::CUVIDPICPARAMS) -> c_int {
    // SAFETY: the parser passes its user data and a valid picture.
    unsafe { dispatch(user_data, |to| to.decode(&mut *picture).map(|()| 1)) }
}

unsafe extern "C" fn on_display(
    user_data: *mut c_void,
    picture: *mut sys::CUVIDPARSERDISPINFO,
) -> c_int {
    // SAFETY: the parser passes its user data, and a valid picture or null.
    unsafe {
        dispatch(user_data, |callbacks| {
            picture
                .as_ref()
                .inspect(|picture| callbacks.display(picture));
            Ok(1)
        })
    }
}
