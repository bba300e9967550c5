//! What becomes of a frame's metas and flags.

use gst::prelude::*;
use gst_hw_device::memory::Rect;
use gst_hw_device::transfer::caps::video_info;
use gst_hw_meta::hdr;
use gst_hw_render::Orientation;
use gst_video::prelude::*;
use gst_video::video_meta::VideoMetaTransformScale;
use gst_video::{
    VideoBufferFlags, VideoCropMeta, VideoOverlayCompositionMeta, VideoRegionOfInterestMeta,
};

use super::negotiated::Negotiated;

/// Whether `meta` is true of the output as it is. If not, `output` gets what is true of it, if
/// anything is.
pub fn carry_over(
    negotiated: &Negotiated,
    meta: &gst::MetaRef<gst::Meta>,
    input: &gst::BufferRef,
    output: &mut gst::BufferRef,
) -> bool {
    let has_tag = |tag: &str| meta.has_tag_by_quark(glib::Quark::from_str(tag));
    if meta
        .try_as_custom_meta()
        .is_some_and(|meta| meta.has_name(hdr::NAME))
    {
        return negotiated.keeps_light && negotiated.output.space().transfer.is_hdr();
    } else if meta.api() == VideoOverlayCompositionMeta::meta_api() {
        return false;
    } else if let Some(region) = meta.downcast_ref::<VideoRegionOfInterestMeta>() {
        carry_region(negotiated, region, input, output);
        return false;
    } else if negotiated.keeps_pixels {
        return true;
    }

    let (picture, place) = (&negotiated.input.picture, negotiated.place());
    let is_moved = negotiated.input.hints.orientation != Orientation::default()
        || [place.width, place.height] != negotiated.output.size();
    if has_tag("colorspace") || (is_moved && (has_tag("orientation") || has_tag("size"))) {
        return false;
    }
    if has_tag("size") && picture.size() != negotiated.output.size() {
        if let [Ok(from), Ok(to)] = negotiated.caps.each_ref().map(|caps| video_info(caps)) {
            // A meta that cannot be scaled is left out.
            let _ = meta.transform(output, &VideoMetaTransformScale::new(&from, &to));
        }
        return false;
    }
    true
}

/// Adds the part of `region` that the output shows, if any.
fn carry_region(
    negotiated: &Negotiated,
    region: &gst::MetaRef<VideoRegionOfInterestMeta>,
    input: &gst::BufferRef,
    output: &mut gst::BufferRef,
) {
    let (size, place) = (negotiated.input.picture.size(), negotiated.place());
    let (left, top, ..) = input
        .meta::<VideoCropMeta>()
        .map(|crop| crop.rect())
        .unwrap_or_default();
    let visible = |start: u32, length: u32, first: u32, size: u32| {
        let [start, end] =
            [start, start.saturating_add(length)].map(|at| at.saturating_sub(first).min(size));
        (start, end - start)
    };
    let (x, y, width, height) = region.rect();
    let ((x, width), (y, height)) = (
        visible(x, width, left, size[0]),
        visible(y, height, top, size[1]),
    );
    if width == 0 || height == 0 {
        return;
    }
    let part = Rect {
        x,
        y,
        width,
        height,
    };
    let part = negotiated.input.hints.orientation.apply(part, size);
    let [columns, rows] = negotiated.input.upright.size();
    let (across, down) = (|n| n * place.width / columns, |n| n * place.height / rows);
    let rect = (
        place.x + across(part.x),
        place.y + down(part.y),
        across(part.width),
        down(part.height),
    );
    let mut copy = VideoRegionOfInterestMeta::add(output, region.roi_type(), rect);
    copy.set_id(region.id());
    copy.set_parent_id(region.parent_id());
    region
        .params()
        .for_each(|param| copy.add_param(param.to_owned()));
}

/// Makes the flags of an interlaced frame true of it once it is turned.
pub fn turn_fields(header: &mut gst::BufferRef, orientation: Orientation) {
    use VideoBufferFlags as Flags;
    if orientation.transposed {
        header.unset_video_flags(Flags::INTERLACED | Flags::TFF | Flags::RFF);
    } else if orientation.reversed[1] {
        match header.video_flags().contains(Flags::TFF) {
            true => header.unset_video_flags(Flags::TFF),
            false => header.set_video_flags(Flags::TFF),
        }
    }
}
