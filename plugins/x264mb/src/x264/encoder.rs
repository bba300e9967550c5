//! An open x264 encoder, and the hint arrays that it borrows.

use std::collections::HashMap;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::{AtomicU8, Ordering};

use gst_hw_meta::mb_info::BlockMap;
use gst_mbinfo_pixels::Picture;
use gst_video::VideoFormat;
use x264_sys as sys;

use super::log::Log;
use super::{Error, Params};
use crate::h264::{Component, Frame, Headers};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameType {
    Any,
    Idr,
    /// Starts a wave of intra blocks as soon as the present one ends.
    IntraRefresh,
    P,
}

/// A picture to encode.
pub struct Input<'a> {
    /// Has the encoder's size, and the format that it was opened for.
    pub picture: Picture<'a>,
    /// Comes back in the picture's [`Output`]. No two pictures in the encoder share one.
    pub id: usize,
    pub pts: gst::ClockTime,
    pub frame_type: FrameType,
    /// Replaces the choice of rate control, which may still raise it row by row.
    pub quantizer: Option<u8>,
    /// For interlaced video whose frames differ: `Some(top_field_first)`.
    pub field_order: Option<bool>,

    /// Flags the macroblocks that equal those of the previous input.
    pub hints: Option<&'a BlockMap>,
}

/// One access unit.
pub struct Output {
    pub id: usize,
    pub data: Vec<u8>,
    pub is_keyframe: bool,
    /// The quantiser of the frame that x264 began last. With frame threads that is a later one.
    pub quantizer: u8,
    /// For a P-frame with hints: non-zero for each hinted macroblock that x264 skipped.
    pub skipped: Option<Vec<u8>>,
}

/// x264 clears the flags that it rejects, from its own threads, so each picture gets a copy.
type HintArray = Vec<AtomicU8>;

pub struct Encoder {
    handle: NonNull<sys::x264_t>,
    format: VideoFormat,
    /// The settings in force, as x264 adjusted them. Any pointers in them belong to `handle`.
    params: sys::x264_param_t,
    /// x264 calls `mb_info_free` while other sliced threads still read the array, so we own them.
    hints: HashMap<usize, HintArray>,
    /// Sliced threads deblock a frame, reading its hints, until the next frame begins.
    last_output_hints: Option<HintArray>,
    /// Where x264 keeps the last picture that it returned, as a decoder sees it.
    decoded: Option<sys::x264_image_t>,
    log: Box<Log>,
}

// SAFETY: an x264 encoder may be used from any thread, one at a time.
unsafe impl Send for Encoder {}

impl Encoder {
    /// Opens an encoder for pictures in `format`, which is planar YUV or NV12.
    pub fn open(mut params: Params, format: VideoFormat) -> Result<Self, Error> {
        let log = Box::<Log>::default();
        log.install(&mut params);
        params.i_csp = colour_space(format);
        // SAFETY: `params` is valid, and its log is dropped only after the encoder is closed.
        let handle = unsafe { sys::x264_encoder_open(&mut *params) };
        let handle = NonNull::new(handle).ok_or_else(|| log.error("start"))?;

        let mut adjusted = *params;
        // SAFETY: both pointers are live.
        unsafe { sys::x264_encoder_parameters(handle.as_ptr(), &mut adjusted) };
        let hints = HashMap::new();
        Ok(Self {
            handle,
            format,
            params: adjusted,
            hints,
            last_output_hints: None,
            decoded: None,
            log,
        })
    }

    pub fn params(&self) -> &sys::x264_param_t {
        &self.params
    }

    pub fn is_lossless(&self) -> bool {
        let rc = &self.params.rc;
        rc.i_rc_method == sys::X264_RC_CQP as i32 && rc.i_qp_constant == 0
    }

    /// The most pictures that can be inside the encoder.
    pub fn max_delay(&self) -> u32 {
        // SAFETY: the handle is open.
        unsafe { sys::x264_encoder_maximum_delayed_frames(self.handle.as_ptr()) as u32 }
    }

    /// The frames by which decoding runs ahead of display.
    pub fn reordering(&self) -> u64 {
        match (self.params.i_bframe, self.params.i_bframe_pyramid) {
            (0, _) => 0,
            (_, 0) => 1,
            _ => 2,
        }
    }

    /// Sets the target and highest rates in kbit/s and the VBV size in kbit, from the next frame on.
    pub fn change_rates(&mut self, target: i32, highest: i32, capacity: i32) -> Result<(), Error> {
        let rc = &mut self.params.rc;
        (rc.i_bitrate, rc.i_vbv_max_bitrate, rc.i_vbv_buffer_size) = (target, highest, capacity);
        self.reconfigure("change the bitrate")
    }

    /// Sets the effort on motion and partitions, from the next frame on.
    pub fn change_subme(&mut self, subme: i32) -> Result<(), Error> {
        self.params.analyse.i_subpel_refine = subme;
        self.reconfigure("change subme")
    }

    /// Sets the constant rate factor, from the next frame on.
    pub fn change_rate_factor(&mut self, factor: f32) -> Result<(), Error> {
        self.params.rc.f_rf_constant = factor;
        self.reconfigure("change the rate factor")
    }

    /// Sets the scene cut threshold, from the frame after the next on. It cannot become 0.
    pub fn change_scenecut(&mut self, threshold: i32) -> Result<(), Error> {
        self.params.i_scenecut_threshold = threshold.max(1);
        self.reconfigure("change the scene cut threshold")
    }

    fn reconfigure(&mut self, action: &'static str) -> Result<(), Error> {
        // SAFETY: the handle is open, and the settings came from it.
        match unsafe { sys::x264_encoder_reconfig(self.handle.as_ptr(), &mut self.params) } {
            0.. => Ok(()),
            _ => Err(self.log.error(action)),
        }
    }

    /// The last picture that x264 returned, as a decoder sees it.
    ///
    /// `None` before the first, and if x264 has a delay or was opened without `b_full_recon`.
    pub fn decoded(&self) -> Option<Frame<'_>> {
        let is_final = self.params.b_full_recon != 0 && self.max_delay() == 0;
        let image = self.decoded.filter(|_| is_final)?;
        let (width, height) = (self.params.i_width as usize, self.params.i_height as usize);
        let info = gst_video::VideoFormatInfo::from_format(self.format);
        let sample = info.depth()[0].div_ceil(8) as usize;
        let components = std::array::from_fn(|component| {
            // x264 interleaves Cb and Cr, unless they are as large as Y.
            let plane = component.min(image.i_plane as usize - 1);
            let is_interleaved = component > 0 && image.i_plane == 2;
            let step = sample << u8::from(is_interleaved);
            let stride = image.i_stride[plane] as usize;
            let rows = height >> info.h_sub()[component];
            let length = (rows - 1) * stride + (width >> info.w_sub()[component]) * step;
            // SAFETY: x264 keeps the plane as a reference until its next frame, which needs `self`
            // borrowed mutably. Its threads may yet write the margins, which no `Frame` reads.
            let data = unsafe { slice::from_raw_parts(image.plane[plane], length) };
            let data = &data[(component - plane) * sample..];
            Component { data, stride, step }
        });
        Some(Frame {
            format: self.format,
            width,
            height,
            components,
        })
    }

    pub fn headers(&mut self) -> Result<Headers, Error> {
        let (mut units, mut count) = (ptr::null_mut(), 0);
        // SAFETY: the handle is open.
        if unsafe { sys::x264_encoder_headers(self.handle.as_ptr(), &mut units, &mut count) } < 0 {
            return Err(self.log.error("write its headers"));
        }
        // SAFETY: x264 returned `count` units, which last until its next call.
        let units = unsafe { slice::from_raw_parts(units, count as usize) };
        let payload = |kind: u32| {
            let unit = units.iter().find(|unit| unit.i_type == kind as c_int);
            let unit = unit.ok_or_else(|| self.log.error("write its headers"))?;
            // SAFETY: as above, for the unit's bytes.
            let bytes = unsafe { slice::from_raw_parts(unit.p_payload, unit.i_payload as usize) };
            // A parameter set always gets a four-byte start code or length.
            Ok(bytes[4..].to_vec())
        };
        Ok(Headers {
            sps: payload(sys::nal_unit_type_e_NAL_SPS)?,
            pps: vec![payload(sys::nal_unit_type_e_NAL_PPS)?],
        })
    }

    /// Gives x264 a picture, and returns the access unit that this completes, if any.
    pub fn encode(&mut self, input: Input) -> Result<Option<Output>, Error> {
        let mut picture = blank_picture();
        picture.img = self.image(&input.picture);
        picture.opaque = ptr::without_provenance_mut(input.id);
        picture.i_pts = input.pts.nseconds() as i64;
        picture.i_qpplus1 = input
            .quantizer
            .map_or(0, |quantizer| c_int::from(quantizer) + 1);
        picture.i_type = match input.frame_type {
            FrameType::IntraRefresh => {
                // SAFETY: the handle is open.
                unsafe { sys::x264_encoder_intra_refresh(self.handle.as_ptr()) };
                sys::X264_TYPE_AUTO
            }
            FrameType::Any => sys::X264_TYPE_AUTO,
            FrameType::Idr => sys::X264_TYPE_IDR,
            FrameType::P => sys::X264_TYPE_P,
        } as c_int;
        picture.i_pic_struct = match input.field_order {
            None => sys::pic_struct_e_PIC_STRUCT_AUTO,
            Some(true) => sys::pic_struct_e_PIC_STRUCT_TOP_BOTTOM,
            Some(false) => sys::pic_struct_e_PIC_STRUCT_BOTTOM_TOP,
        } as c_int;

        if let Some(hints) = input.hints {
            assert_eq!(hints.flags().len(), self.macroblocks());
            let constant =
                |&flag| AtomicU8::new(u8::from(flag != 0) * sys::X264_MBINFO_CONSTANT as u8);
            let array = self.hints.entry(input.id);
            let array = array.or_insert_with(|| hints.flags().iter().map(constant).collect());
            picture.prop.mb_info = array.as_ptr().cast_mut().cast();
        }
        self.call_encode(Some(&mut picture))
    }

    /// Returns the access units of all the pictures inside the encoder, which takes no more.
    pub fn drain(&mut self) -> Result<Vec<Output>, Error> {
        let mut outputs = Vec::new();
        // SAFETY: the handle is open.
        while unsafe { sys::x264_encoder_delayed_frames(self.handle.as_ptr()) } > 0 {
            outputs.extend(self.call_encode(None)?);
        }
        Ok(outputs)
    }

    fn call_encode(
        &mut self,
        input: Option<&mut sys::x264_picture_t>,
    ) -> Result<Option<Output>, Error> {
        self.decoded = None;
        let input = input.map_or(ptr::null_mut(), ptr::from_mut);
        let (mut units, mut count, mut picture) = (ptr::null_mut(), 0, blank_picture());
        // SAFETY: `image` checked the planes, which x264 copies before it returns. The hint array
        // has a byte for each macroblock, and lives until the output after its own.
        let size = unsafe {
            sys::x264_encoder_encode(
                self.handle.as_ptr(),
                &mut units,
                &mut count,
                input,
                &mut picture,
            )
        };
        let size = usize::try_from(size).map_err(|_| self.log.error("encode a frame"))?;
        if size == 0 {
            return Ok(None);
        }
        // SAFETY: the units' payloads lie end to end, and last until x264's next call.
        let data = unsafe { slice::from_raw_parts((*units).p_payload, size) }.to_vec();

        self.decoded = Some(picture.img);
        let id = picture.opaque.addr();
        self.last_output_hints = self.hints.remove(&id);
        // In other frames x264 neither uses the flags nor clears them.
        let used = self.last_output_hints.as_ref();
        let used = used.filter(|_| picture.i_type == sys::X264_TYPE_P as c_int);
        Ok(Some(Output {
            id,
            data,
            is_keyframe: picture.b_keyframe != 0,
            quantizer: (picture.i_qpplus1 - 1).max(0) as u8,
            skipped: used.map(|flags| {
                flags
                    .iter()
                    .map(|flag| flag.load(Ordering::Relaxed))
                    .collect()
            }),
        }))
    }

    /// Describes `picture` to x264, having checked that it holds all that x264 will read.
    fn image(&self, picture: &Picture) -> sys::x264_image_t {
        assert_eq!(picture.format, self.format);
        let mut image = blank_picture().img;
        image.i_csp = colour_space(self.format);
        image.i_plane = picture.planes.len() as c_int;
        for (index, plane) in picture.planes.iter().enumerate() {
            let bytes = plane.shape.bytes(&(0..self.params.i_width as usize));
            let rows = plane.shape.rows(&(0..self.params.i_height as usize)).len();
            // Slicing the outer rows checks that all of them lie within the plane.
            let [top, _] = [0, rows - 1].map(|row| plane.row(row, &bytes));
            image.plane[index] = plane
                .data
                .as_ptr()
                .with_addr(top.as_ptr().addr())
                .cast_mut();
            image.i_stride[index] = plane.rows.stride as c_int;
        }
        image
    }

    fn macroblocks(&self) -> usize {
        let blocks = |pixels: c_int| (pixels as usize).div_ceil(16);
        let row_multiple = 1 + self.params.b_interlaced as usize;
        blocks(self.params.i_width) * blocks(self.params.i_height).next_multiple_of(row_multiple)
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        // SAFETY: the handle is open. This joins x264's threads, before the hints and log go.
        unsafe { sys::x264_encoder_close(self.handle.as_ptr()) }
    }
}

fn blank_picture() -> sys::x264_picture_t {
    let mut picture = MaybeUninit::uninit();
    // SAFETY: the call fills in the whole struct.
    unsafe {
        sys::x264_picture_init(picture.as_mut_ptr());
        picture.assume_init()
    }
}

fn colour_space(format: VideoFormat) -> c_int {
    (match format {
        VideoFormat::I420 => sys::X264_CSP_I420,
        VideoFormat::Yv12 => sys::X264_CSP_YV12,
        VideoFormat::Nv12 => sys::X264_CSP_NV12,
        VideoFormat::Y42b => sys::X264_CSP_I422,
        VideoFormat::Y444 => sys::X264_CSP_I444,
        VideoFormat::I42010le => sys::X264_CSP_I420 | sys::X264_CSP_HIGH_DEPTH,
        VideoFormat::I42210le => sys::X264_CSP_I422 | sys::X264_CSP_HIGH_DEPTH,
        VideoFormat::Y44410le => sys::X264_CSP_I444 | sys::X264_CSP_HIGH_DEPTH,
        other => unreachable!("{other} is converted or refused before it reaches x264"),
    }) as c_int
}
