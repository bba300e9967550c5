//! Opens x264 so that its pictures can be spliced, and at the least cost for each.

use std::ops::Range;

use gst_hw_meta::mb_info::Grid;
use gst_video::VideoFormat;
use x264_sys as sys;

use super::budget;
use crate::x264::{self, Encoder, Error, Params};

const MOST_REFERENCES: i32 = 16;

/// One for the latest patch. The other is for the stand-in that a decoder makes for a lost patch,
/// which would otherwise push out x264's last picture.
const EXTRA_REFERENCES: i32 = 2;

/// From 6 up, x264 chooses modes by their real cost. That lets it choose I_PCM, and changes the
/// chroma quantiser, which is fixed on opening.
const PLAIN_SUBME: Range<i32> = 2..6;

pub fn open(mut params: Params, format: VideoFormat, grid: Grid) -> Result<Encoder, Error> {
    params.analyse.b_mb_info = 1;
    params.analyse.b_mb_info_update = 1;
    params.b_annexb = 0;
    params.b_full_recon = 1;
    // Without a lookahead x264 turns this off, unless it is told of no keyframes, as here.
    params.rc.b_mb_tree = 0;
    choose_threads(&mut params, grid);
    make_room_for_patches(&mut params, grid);
    rule_out_pcm(&mut params);
    if params.rc.i_rc_method != sys::X264_RC_ABR as i32 {
        return Encoder::open(params, format);
    }
    // Only with a buffer can x264 be told the time between its frames.
    params.rc.i_vbv_buffer_size = budget::capacity(&params);
    open_with_light_planning(params, format)
}

/// x264 holds each thread's slice to its share of a frame's bits. The share of a thin slice is less
/// than one sharp row takes, so that sharpening needs many more steps.
fn choose_threads(params: &mut Params, grid: Grid) {
    const ROWS_FOR_A_THREAD: usize = 16;
    if params.i_threads == sys::X264_THREADS_AUTO as i32 {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        params.i_threads = (grid.rows() / ROWS_FOR_A_THREAD).clamp(1, cores) as i32;
    }
}

/// A decoder holds more pictures than x264 refers to, within the limit of the level.
fn make_room_for_patches(params: &mut Params, grid: Grid) {
    let level = u8::try_from(params.i_level_idc).ok().and_then(x264::level);
    let room = level.map_or(MOST_REFERENCES, |level| level.dpb / grid.blocks() as i32);
    // Even the largest picture of a level leaves room for two, which is enough if none is lost.
    let room = room.clamp(2, MOST_REFERENCES);
    let most = (room - EXTRA_REFERENCES).max(1);
    params.i_frame_reference = params.i_frame_reference.clamp(1, most);
    params.i_dpb_size = room.min(params.i_frame_reference + EXTRA_REFERENCES);
}

/// Splicing shifts CAVLC data by some bits, and an I_PCM macroblock must start on a byte. x264
/// never chooses one while it weighs psychovisual cost, which it does not in a lossless stream.
fn rule_out_pcm(params: &mut Params) {
    let analyse = &params.analyse;
    let may_be_lossless = params.rc.i_qp_constant == 0 || params.rc.f_rf_constant < 1.0;
    let weighs_psy = analyse.b_psy != 0 && analyse.f_psy_rd >= 0.01 && !may_be_lossless;
    if params.b_cabac == 0 && !weighs_psy {
        params.analyse.i_subpel_refine = analyse.i_subpel_refine.min(PLAIN_SUBME.end - 1);
    }
}

/// Cuts the cost of x264's planning, the one analysis that hints do not shorten.
///
/// Before each frame, x264 rates every block of it for rate control and scene cuts. From `subme=2`
/// up that takes ten transformed predictions a block, a quarter of the time of a frame that is
/// nearly all skipped. At `subme=1`, as in the `superfast` preset, it takes three plain ones.
///
/// x264's threads keep the measure of error that it was opened with, and the planning ones all
/// their settings. So it is opened with `subme=1`, and then told the real value. Sliced threads
/// then choose their modes by the plainer measure too. At a constant bitrate steadier rate control
/// makes up for that, but a rate factor would come to mean another quality.
fn open_with_light_planning(mut params: Params, format: VideoFormat) -> Result<Encoder, Error> {
    let subme = params.analyse.i_subpel_refine;
    if !PLAIN_SUBME.contains(&subme) {
        return Encoder::open(params, format);
    }
    params.analyse.i_subpel_refine = 1;
    let mut encoder = Encoder::open(params, format)?;
    encoder.change_subme(subme)?;
    Ok(encoder)
}
