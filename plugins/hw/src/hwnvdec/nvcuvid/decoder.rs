//! A decoder on the GPU, with its surfaces.

use std::ptr;
use std::sync::Arc;

use super::format::{Geometry, chroma_id, codec_id, surface_format};
use super::library::{check, cuvid, library, sys};
use super::parser::Refusal;
use super::surfaces::Surface;
use gst_hw_device::error::{Error, Result, fault_point};
use gst_hw_device::{MemoryHandle, cuda};

/// What a decoder takes beside its surfaces.
pub const OVERHEAD_BYTES: u64 = 32 << 20;

pub struct Decoder {
    handle: sys::CUvideodecoder,
    geometry: Geometry,
    context: Arc<cuda::Context>,
}

impl Decoder {
    pub fn new(context: Arc<cuda::Context>, geometry: Geometry) -> Result<Self> {
        let ((width, height), (max_width, max_height)) = (geometry.size, geometry.largest);
        let mut settings = sys::CUVIDDECODECREATEINFO {
            CodecType: codec_id(geometry.codec),
            ChromaFormat: chroma_id(geometry.chroma),
            bitDepthMinus8: (geometry.depth - 8).into(),
            OutputFormat: surface_format(geometry.support.pixels),
            DeinterlaceMode: sys::cudaVideoDeinterlaceMode_Weave,
            ulCreationFlags: sys::cudaVideoCreate_PreferCUVID.into(),
            ulWidth: width.into(),
            ulHeight: height.into(),
            ulMaxWidth: max_width.into(),
            ulMaxHeight: max_height.into(),
            // The driver scales whatever it crops to an odd size, so cropping is left to our copy.
            ulTargetWidth: width.into(),
            ulTargetHeight: height.into(),
            ulNumDecodeSurfaces: geometry.surfaces.into(),
            ulNumOutputSurfaces: 1,
            ..Default::default()
        };
        (settings.display_area.right, settings.display_area.bottom) = (width as i16, height as i16);
        let mut handle = ptr::null_mut();
        let entered = context.enter()?;
        // SAFETY: the context is current, and both arguments are writable.
        unsafe { cuvid!(cuvidCreateDecoder(&mut handle, &mut settings))? };
        drop(entered);
        Ok(Self {
            handle,
            geometry,
            context,
        })
    }

    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// Changes the size and keeps the references. Only for use in the sequence callback, up to
    /// the geometry's largest size.
    pub fn resize(&mut self, (width, height): (u32, u32)) -> Result<()> {
        let mut settings = sys::CUVIDRECONFIGUREDECODERINFO {
            ulWidth: width,
            ulHeight: height,
            ulTargetWidth: width,
            ulTargetHeight: height,
            ulNumDecodeSurfaces: self.geometry.surfaces,
            ..Default::default()
        };
        (settings.display_area.right, settings.display_area.bottom) = (width as i16, height as i16);
        let _entered = self.context.enter()?;
        // SAFETY: the decoder is alive and its context is current.
        unsafe { cuvid!(cuvidReconfigureDecoder(self.handle, &mut settings))? };
        self.geometry.size = (width, height);
        Ok(())
    }

    /// Queues a picture that the parser has just described.
    pub fn decode(&mut self, picture: &mut sys::CUVIDPICPARAMS) -> Result<(), Refusal> {
        const CALL: &str = "cuvidDecodePicture";
        fault_point(CALL)?;
        let _entered = self.context.enter()?;
        // SAFETY: the decoder is alive, its context is current, and the picture's pointers are
        // the parser's own.
        let status = unsafe { (library()?.cuvidDecodePicture)(self.handle, picture) };
        match check(CALL, status) {
            // Damaged headers give all kinds of status. A broken context fails the next call too.
            Err(Error::Driver { .. }) => Err(Refusal::Damage),
            result => Ok(result?),
        }
    }

    /// Waits until `surface` is decoded, and has `stream` bring it into linear memory.
    pub fn map(&mut self, surface: Surface, stream: &cuda::Stream) -> Result<Mapped<'_>> {
        let mut settings = sys::CUVIDPROCPARAMS {
            // Both fields as they are, woven.
            progressive_frame: 1,
            output_stream: stream.raw().cast(),
            ..Default::default()
        };
        let (mut address, mut pitch) = (0, 0);
        let entered = self.context.enter()?;
        // SAFETY: the decoder is alive, its context is current, and the outputs are writable.
        unsafe {
            cuvid!(cuvidMapVideoFrame64(
                self.handle,
                surface,
                &mut address,
                &mut pitch,
                &mut settings
            ))?;
        }
        Ok(Mapped {
            decoder: self,
            surface,
            address: MemoryHandle(address),
            pitch: pitch as usize,
            _entered: entered,
        })
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        if let Ok(library) = library() {
            self.context.clean_up(|| {
                // SAFETY: we made the decoder, and nothing of it is mapped.
                unsafe { (library.cuvidDestroyDecoder)(self.handle) };
                cuda::sys::CUresult::CUDA_SUCCESS
            });
        }
    }
}

/// A picture in the decoder's one output surface. The next map overwrites it, but on the same
/// stream, so a copy that is enqueued there need not have ended when this is dropped.
pub struct Mapped<'a> {
    decoder: &'a Decoder,
    surface: Surface,
    pub address: MemoryHandle,
    pub pitch: usize,
    _entered: cuda::Entered<'a>,
}

impl Mapped<'_> {
    /// Whether the engine met an error in the picture. Not every codec tells.
    pub fn is_damaged(&self) -> bool {
        let mut status = sys::CUVIDGETDECODESTATUS::default();
        let told = library().is_ok_and(|library| {
            // SAFETY: the decoder is alive, its context is current, and `status` is writable.
            let result = unsafe {
                (library.cuvidGetDecodeStatus)(self.decoder.handle, self.surface, &mut status)
            };
            result == sys::CUDA_SUCCESS
        });
        let errors = [
            sys::cuvidDecodeStatus_Error,
            sys::cuvidDecodeStatus_Error_Concealed,
        ];
        told && errors.contains(&status.decodeStatus)
    }
}

impl Drop for Mapped<'_> {
    fn drop(&mut self) {
        if let Ok(library) = library() {
            // SAFETY: this undoes the map, with the context still current.
            unsafe { (library.cuvidUnmapVideoFrame64)(self.decoder.handle, self.address.0) };
        }
    }
}
