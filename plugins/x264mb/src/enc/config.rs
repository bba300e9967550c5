//! Turns the properties and the negotiated format into x264's settings.
//!
//! Later steps override earlier ones in the same order as in `x264enc`, so that both elements
//! give the same pictures.

use gst_video::{
    VideoChromaSite, VideoColorRange, VideoFieldOrder, VideoInfo, VideoInterlaceMode,
    VideoMultiviewMode,
};
use x264_sys as sys;

use super::Error;
use super::enums::{Pass, PsyTune, SpeedPreset};
use super::format::Format;
use super::settings::Settings;
use crate::h264::Framing;
use crate::x264::{self, Params};

/// The number of different ids that H.264 has for its parameter sets.
pub const SPS_IDS: i32 = 32;

pub fn params(settings: &Settings, format: &Format) -> Result<Params, Error> {
    let mut params = preset_and_options(settings)?;
    describe_video(&mut params, settings, &format.coded);
    control_rate(&mut params, settings);
    params.i_sps_id = (params.i_sps_id + format.generation) % SPS_IDS;
    params.b_annexb = (format.framing() == Framing::StartCode).into();

    params.restrict_to(format.profile.x264_name)?;
    if format.profile.is_intra() {
        (params.i_keyint_min, params.i_keyint_max) = (1, 1);
    }
    if let Some(level) = &format.level {
        restrict_to_level(&mut params, level, &format.coded)?;
    }
    Ok(params)
}

fn preset_and_options(settings: &Settings) -> Result<Params, Error> {
    let has_preset = settings.get::<SpeedPreset>("speed-preset") != SpeedPreset::None;
    let preset = has_preset.then(|| settings.spelled("speed-preset"));
    let mut tunings = settings.spelled("tune");
    if settings.get::<PsyTune>("psy-tune") != PsyTune::None {
        tunings = format!("{},{tunings}", settings.spelled("psy-tune"));
    }
    let mut params = Params::new(preset.as_deref(), &tunings)?;

    if !has_preset && tunings.is_empty() {
        for (name, value) in settings.options(false) {
            params.set(name, Some(&value))?;
        }
        params.analyse.i_weighted_pred = 0;
    }
    params.b_aud = settings.get::<bool>("aud").into();
    params.set("stats", Some(&settings.spelled("multipass-cache-file")))?;

    for option in settings
        .spelled("option-string")
        .split(':')
        .filter(|option| !option.is_empty())
    {
        match option.split_once('=') {
            Some((name, value)) => params.set(name, Some(value))?,
            None => params.set(option, None)?,
        }
    }
    for (name, value) in settings.options(true) {
        params.set(name, Some(&value))?;
    }
    Ok(params)
}

fn describe_video(params: &mut Params, settings: &Settings, info: &VideoInfo) {
    params.i_width = info.width() as i32;
    params.i_height = info.height() as i32;
    params.i_bitdepth = info.comp_depth(0) as i32;
    (params.vui.i_sar_width, params.vui.i_sar_height) = info.par().into();
    (params.i_timebase_num, params.i_timebase_den) = (1, 1_000_000_000);

    let (frames, seconds) = info.fps().into();
    // x264 would hold each frame back until the next one tells it how long it lasts.
    let is_prompt = !settings.is_plain() && params.b_vfr_input == 0;
    params.b_vfr_input = (frames == 0 && !is_prompt).into();
    if frames > 0 {
        (params.i_fps_num, params.i_fps_den) = (frames as u32, seconds as u32);
        params.i_keyint_max =
            (10 * i64::from(frames) / i64::from(seconds)).min(i32::MAX.into()) as i32;
    }
    if let distance @ 1.. = settings.get::<u32>("key-int-max") {
        params.i_keyint_max = distance as i32;
    }

    params.b_interlaced = info.is_interlaced().into();
    if info.is_interlaced() {
        params.b_pic_struct = (info.interlace_mode() == VideoInterlaceMode::Mixed).into();
        params.b_tff = (info.field_order() == VideoFieldOrder::TopFieldFirst).into();
    }
    // H.264, table D-8.
    params.i_frame_packing = match info.multiview_mode() {
        VideoMultiviewMode::Checkerboard => 0,
        VideoMultiviewMode::ColumnInterleaved => 1,
        VideoMultiviewMode::RowInterleaved => 2,
        VideoMultiviewMode::SideBySide => 3,
        VideoMultiviewMode::TopBottom => 4,
        VideoMultiviewMode::FrameByFrame => 5,
        _ => params.i_frame_packing,
    };

    if settings.get("insert-vui") {
        let colorimetry = info.colorimetry();
        params.vui.i_colorprim = colorimetry.primaries().to_iso() as i32;
        params.vui.i_transfer = colorimetry.transfer().to_iso() as i32;
        params.vui.i_colmatrix = colorimetry.matrix().to_iso() as i32;
        params.vui.b_fullrange = (colorimetry.range() == VideoColorRange::Range0_255).into();
        // H.264, figure E-1.
        params.vui.i_chroma_loc = match info.chroma_site() {
            VideoChromaSite::JPEG => 1,
            VideoChromaSite::COSITED | VideoChromaSite::DV => 2,
            VideoChromaSite::V_COSITED => 3,
            _ => 0,
        };
    }
}

fn control_rate(params: &mut Params, settings: &Settings) {
    let pass: Pass = settings.get("pass");
    let quantizer: u32 = settings.get("quantizer");
    let bitrate: u32 = settings.get("bitrate");
    let capacity: u32 = settings.get("vbv-buf-capacity");

    let rc = &mut params.rc;
    match pass {
        Pass::Quant => {
            rc.i_rc_method = sys::X264_RC_CQP as i32;
            rc.i_qp_constant = quantizer as i32;
        }
        Pass::Qual => {
            rc.i_rc_method = sys::X264_RC_CRF as i32;
            rc.f_rf_constant = quantizer as f32;
        }
        Pass::Cbr | Pass::Pass1 | Pass::Pass2 | Pass::Pass3 => {
            rc.i_rc_method = sys::X264_RC_ABR as i32;
            rc.i_bitrate = bitrate as i32;
        }
    }
    if pass != Pass::Quant {
        rc.i_vbv_max_bitrate = bitrate as i32;
        rc.i_vbv_buffer_size = (u64::from(bitrate) * u64::from(capacity) / 1000) as i32;
    }
    rc.b_stat_write = matches!(pass, Pass::Pass1 | Pass::Pass3).into();
    rc.b_stat_read = matches!(pass, Pass::Pass2 | Pass::Pass3).into();
    params.speed_up_first_pass();
}

fn restrict_to_level(params: &mut Params, name: &str, info: &VideoInfo) -> Result<(), Error> {
    let Some(level) = x264::level(gst_pbutils::codec_utils_h264_get_level_idc(name)) else {
        return Ok(());
    };
    let [columns, rows] = [info.width(), info.height()].map(|size| i64::from(size.div_ceil(16)));
    let blocks_a_second =
        columns * rows * i64::from(info.fps().numer()) / i64::from(info.fps().denom());
    // H.264, section A.3.1.
    if columns * rows > i64::from(level.frame_size)
        || columns.max(rows).pow(2) > 8 * i64::from(level.frame_size)
        || blocks_a_second > i64::from(level.mbps)
    {
        return Err(Error::Level(name.into()));
    }

    params.i_level_idc = level.level_idc.into();
    params.rc.i_bitrate = params.rc.i_bitrate.min(level.bitrate);
    params.rc.i_vbv_max_bitrate = params.rc.i_vbv_max_bitrate.min(level.bitrate);
    params.rc.i_vbv_buffer_size = params.rc.i_vbv_buffer_size.min(level.cpb);
    params.analyse.i_mv_range = params.analyse.i_mv_range.min(level.mv_range.into());
    if level.frame_only != 0 {
        (params.b_interlaced, params.b_fake_interlaced) = (0, 0);
    }
    Ok(())
}
