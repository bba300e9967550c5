//! The settings under which x264 has to encode every frame.

use x264_sys as sys;

/// Says that each frame is for the left eye or the right.
const FRAME_BY_FRAME: i32 = 5;

/// Why x264 would ignore hints, if it would.
pub fn to_hints(params: &sys::x264_param_t) -> Option<&'static str> {
    if params.i_keyint_max <= 1 {
        Some("every frame is a keyframe")
    } else if params.b_interlaced != 0 || params.b_fake_interlaced != 0 {
        Some("the stream is interlaced")
    } else if params.i_bframe > 0 {
        Some("B-frames are on (keep zerolatency in tune, and bframes at 0)")
    } else {
        None
    }
}

/// Why no picture may go between x264's, if none may.
pub fn to_splicing(params: &sys::x264_param_t) -> Option<&'static str> {
    let rc = &params.rc;
    let has_frame_threads = params.b_sliced_threads == 0 && params.i_threads != 1;
    let looks_ahead = rc.i_lookahead > 0 || params.i_sync_lookahead != 0;
    if let Some(obstacle) = to_hints(params) {
        Some(obstacle)
    } else if rc.b_stat_read != 0 || rc.b_stat_write != 0 {
        Some("there are several passes")
    } else if has_frame_threads || looks_ahead || params.b_vfr_input != 0 {
        Some("x264 holds frames back (keep zerolatency in tune, and its threads and lookahead)")
    } else if params.b_intra_refresh != 0 {
        Some("intra-refresh is on")
    } else if params.i_frame_packing == FRAME_BY_FRAME {
        Some("frames alternate between two views")
    } else if params.i_nal_hrd != 0 || rc.b_filler != 0 || params.b_pic_struct != 0 {
        Some("option-string asks for timing messages or filler")
    } else if params.b_bluray_compat != 0 || params.i_avcintra_class != 0 {
        Some("option-string asks for Blu-ray or AVC-Intra")
    } else if !rc.psz_zones.is_null() {
        Some("option-string has zones")
    } else {
        None
    }
}
