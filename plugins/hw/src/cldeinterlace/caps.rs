//! Which output goes with which input.

use gst_hw_device::memory;
use gst_hw_device::transfer::caps::{any_raw, as_single_fields, raw, with_feature};
use gst_hw_render::can_deinterlace;

use super::{Fields, Mode};
use crate::filter::OVERLAYS;

const INTERLACING: &str = "interlace-mode";

fn supported() -> gst::Caps {
    raw(memory::formats().filter(|&format| can_deinterlace(format)))
}

pub fn template() -> gst::Caps {
    let mut all = any_raw();
    all.merge(with_feature(any_raw(), Some(OVERLAYS)));
    all.merge(as_single_fields(supported()));
    all
}

/// What the other pad can have when the pad of `direction` has `caps`.
pub fn convert(
    direction: gst::PadDirection,
    caps: gst::Caps,
    mode: Mode,
    fields: Fields,
) -> gst::Caps {
    if mode == Mode::Disabled {
        return caps;
    }
    let is_fixed = caps.is_fixed();
    let (mut passed, mut changed) = (gst::Caps::new_empty(), gst::Caps::new_empty());
    for (structure, features) in caps.iter_with_features() {
        let feature = features.contains(OVERLAYS).then_some(OVERLAYS);
        let own = gst::Caps::from(structure.to_owned());
        // Fixed caps that say nothing of interlacing are progressive.
        let is_unmarked = is_fixed && !structure.has_field(INTERLACING);
        let progressive = marked(&own, &["progressive"]);
        if mode != Mode::Interlaced {
            let same = if is_unmarked { &own } else { &progressive };
            passed.merge(with_feature(same.clone(), feature));
        }

        let kinds: &[_] = match mode {
            Mode::Interlaced => &["interleaved", "mixed", "progressive"],
            _ => &["interleaved", "mixed"],
        };
        if direction == gst::PadDirection::Src {
            let inputs = at_other_rate(&progressive, fields, gst::Fraction::new(1, 2));
            changed.merge(with_feature(marked(&inputs, kinds), feature));
            changed.merge(as_single_fields(inputs));
        } else if !is_unmarked || mode == Mode::Interlaced {
            let inputs = marked(&own, &[kinds, &["alternate"]].concat());
            let outputs = at_other_rate(&inputs, fields, 2.into());
            changed.merge(with_feature(marked(&outputs, &["progressive"]), feature));
        }
    }
    passed.merge(changed);
    passed
}

/// The part of `caps` that has one of these interlace modes.
fn marked(caps: &gst::Caps, modes: &[&str]) -> gst::Caps {
    let modes =
        gst::Caps::builder("video/x-raw").field(INTERLACING, gst::List::new(modes.to_vec()));
    caps.intersect(&modes.build())
}

/// The part of `caps` that can be deinterlaced, with nothing said of fields. If all fields are
/// shown, the rate is multiplied by `factor`.
fn at_other_rate(caps: &gst::Caps, fields: Fields, factor: gst::Fraction) -> gst::Caps {
    let mut result = gst::Caps::new_empty();
    for structure in caps
        .intersect_with_mode(&supported(), gst::CapsIntersectMode::First)
        .iter()
    {
        let mut same = structure.to_owned();
        same.remove_fields([INTERLACING, "field-order"]);
        if matches!(fields, Fields::All | Fields::Auto) {
            let mut other = same.clone();
            let rate = same.get::<gst::Fraction>("framerate").ok();
            other.remove_field("framerate");
            other.set_if_some("framerate", rate.and_then(|rate| times(rate, factor)));
            result.merge_structure(other);
        }
        if fields != Fields::All {
            result.merge_structure(same);
        }
    }
    result
}

fn times(a: gst::Fraction, b: gst::Fraction) -> Option<gst::Fraction> {
    let (numerator, denominator) = (
        a.numer().checked_mul(b.numer())?,
        a.denom().checked_mul(b.denom())?,
    );
    Some(gst::Fraction::new(numerator, denominator))
}
