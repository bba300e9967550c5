//! Cuts the cost of x264's planning, the one analysis that hints do not shorten.
//!
//! Before each frame, x264 rates every block of it for rate control and scene cuts. From `subme=2`
//! up that takes ten transformed predictions a block, a quarter of the time of a frame that is
//! nearly all skipped. At `subme=1`, as in the `superfast` preset, it takes three plain ones.
//!
//! x264's threads keep the measure of error that it was opened with, and the planning ones all
//! their settings. So it is opened with `subme=1`, and then told the real value.

use std::ops::Range;

use gst_video::VideoFormat;
use x264_sys as sys;

use crate::x264::{Encoder, Error, Params};

/// From 6 up, `subme` also decides the chroma quantiser, which is fixed on opening.
const CHANGEABLE_SUBME: Range<i32> = 2..6;

/// Opens x264 with light planning, if that costs no quality under these settings.
pub fn open_for_a_screen(mut params: Params, format: VideoFormat) -> Result<Encoder, Error> {
    let subme = params.analyse.i_subpel_refine;
    // Sliced threads choose their modes by the plainer measure too. At a constant bitrate steadier
    // rate control makes up for that. The macroblock tree needs good ratings in any case.
    let is_harmless = params.rc.i_rc_method == sys::X264_RC_ABR as i32 && params.rc.b_mb_tree == 0;
    if !(is_harmless && CHANGEABLE_SUBME.contains(&subme)) {
        return Encoder::open(params, format);
    }
    params.analyse.i_subpel_refine = 1;
    let mut encoder = Encoder::open(params, format)?;
    encoder.change_subme(subme)?;
    Ok(encoder)
}
