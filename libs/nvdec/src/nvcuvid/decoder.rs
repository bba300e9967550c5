//! A decoder on the GPU, with its surfaces.

use std::any::Any;
use std::ptr;
use std::sync::Arc;

use super::format::{Geometry, chroma_id, codec_id, surface_format};
use super::hardware::Decoder;
use super::library::{check, cuvid, library, sys};
use super::parser::Refusal;
use super::surfaces::Surface;
use gst_hw_bitstream::units::Codec;
use gst_hw_device::error::{Error, Result, fault_point};
use gst_hw_device::memory::Rect;
use gst_hw_device::transfer::{Frame, SurfaceCopier};
use gst_hw_device::{Device, MemoryHandle, Queue, QueueHandle, cuda};

const DEFAULT_STREAM: QueueHandle = QueueHandle(0);

/// It holds no device, so that one can keep it.
pub struct CuvidDecoder {
    handle: sys::CUvideodecoder,
    geometry: Geometry,
    /// Orders the maps, which share one output surface, and the copies out of it.
    queue: Box<dyn Queue>,
    context: Arc<cuda::Context>,
}

// SAFETY: the driver lets any thread use a decoder, and each use makes the context current.
unsafe impl Send for CuvidDecoder {}

impl CuvidDecoder {
    /// `context` is that of `device`.
    pub fn new(device: &Device, context: Arc<cuda::Context>, geometry: Geometry) -> Result<Self> {
        let queue = match geometry.codec {
            // The driver works on JPEG in the default stream, whichever one it is given.
            // SAFETY: every context has that stream.
            Codec::Jpeg => unsafe { device.borrow_queue(DEFAULT_STREAM) }?,
            _ => device.queue()?,
        };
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
            queue,
            context,
        })
    }

    /// Surfaces are few and cannot be shared with OpenCL, so each picture moves to a pooled frame.
    /// Also says whether the picture is damaged.
    pub fn copy_out(
        &mut self,
        surface: Surface,
        visible: Rect,
        copier: &SurfaceCopier,
    ) -> Result<(Frame, bool)> {
        let stream = (&*self.queue as &dyn Any).downcast_ref::<cuda::Stream>();
        let stream = stream.expect("a CUDA device has CUDA streams");
        let mut settings = sys::CUVIDPROCPARAMS {
            // Both fields as they are, woven.
            progressive_frame: 1,
            output_stream: stream.raw().cast(),
            ..Default::default()
        };
        let (mut address, mut pitch) = (0, 0);
        let _entered = self.context.enter()?;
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
        // The next map overwrites the output surface, but on the same stream, so the copy need not
        // have ended by then.
        let _mapped = Mapped(self.handle, address);
        let layout = self.geometry.mapped(pitch as usize)?.cropped(visible);
        // SAFETY: `visible` lies within the surface, which lives until the queue has drained.
        let frame = unsafe { copier.copy(&mut *self.queue, MemoryHandle(address), &layout) }?;

        let errors = [
            sys::cuvidDecodeStatus_Error,
            sys::cuvidDecodeStatus_Error_Concealed,
        ];
        let status = self.status(surface);
        Ok((frame, status.is_some_and(|status| errors.contains(&status))))
    }

    /// Whether the engine is known not to have finished the picture.
    pub fn is_decoding(&self, surface: Surface) -> bool {
        self.status(surface) == Some(sys::cuvidDecodeStatus_InProgress)
    }

    /// The driver does not tell it for every codec.
    fn status(&self, surface: Surface) -> Option<sys::cuvidDecodeStatus> {
        let (ask, _entered) = (
            library().ok()?.cuvidGetDecodeStatus,
            self.context.enter().ok()?,
        );
        let mut status = sys::CUVIDGETDECODESTATUS::default();
        // SAFETY: the decoder is alive, its context is current, and `status` is writable.
        let told = unsafe { ask(self.handle, surface, &mut status) };
        (told == sys::CUDA_SUCCESS).then_some(status.decodeStatus)
    }
}

impl Decoder for CuvidDecoder {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn resize(&mut self, (width, height): (u32, u32)) -> Result<()> {
        if self.geometry.size == (width, height) {
            return Ok(());
        }
        // Copies may still be reading the output surface.
        self.queue.signal()?.wait()?;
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

    fn decode(&mut self, picture: &mut sys::CUVIDPICPARAMS) -> Result<(), Refusal> {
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
}

impl Drop for CuvidDecoder {
    fn drop(&mut self) {
        // Copies may still be reading the output surface.
        if self.queue.signal().and_then(|fence| fence.wait()).is_err() {
            self.queue.drain();
        }
        if let Ok(library) = library() {
            self.context.clean_up(|| {
                // SAFETY: we made the decoder, and nothing of it is mapped.
                unsafe { (library.cuvidDestroyDecoder)(self.handle) };
                cuda::sys::CUresult::CUDA_SUCCESS
            });
        }
    }
}

/// A decoder, and the address at which it has mapped a picture.
struct Mapped(sys::CUvideodecoder, u64);

impl Drop for Mapped {
    fn drop(&mut self) {
        if let Ok(library) = library() {
            // SAFETY: this undoes the map, with the context still current.
            unsafe { (library.cuvidUnmapVideoFrame64)(self.0, self.1) };
        }
    }
}
