//! A track's sample description: the crop and the range of a picture, and the layout of PCM.

use gst_audio::AudioChannelPosition::{
    self, FrontCenter as C, FrontLeft as L, FrontRight as R, Lfe1 as Lfe, RearCenter as Cs,
    RearLeft as Ls, RearRight as Rs, SideLeft as Sl, SideRight as Sr,
};
use gst_video::{
    VideoColorMatrix, VideoColorPrimaries, VideoColorRange, VideoColorimetry, VideoTransferFunction,
};
use mp4_atom::{Clap, Colr, Mvhd, Pasp, PcmC, Tkhd};

use super::atom::Atom;
use crate::{Patch, Picture, Track};

/// The size of a visual sample entry's own fields.
const VISUAL_FIELDS: usize = 78;

pub fn picture(entry: Atom, mvhd: &Mvhd, tkhd: &Tkhd) -> Picture {
    let side = |offset| entry.field::<u16>(offset).unwrap_or(0).into();
    let extensions = entry.skip(VISUAL_FIELDS);
    let mut colours = extensions.children().filter(|atom| &atom.name == b"colr");
    let mut picture = Picture {
        size: (side(24), side(26)),
        colorimetry: colours.find_map(colorimetry),
        ..Picture::default()
    };

    // The aperture is given by its size, and by how far its centre is from the frame's.
    if let Some(clap) = extensions.get::<Clap>() {
        let ratio = |n: f64, d: u32| n / f64::from(d.max(1));
        let width = ratio(
            clap.clean_aperture_width_n.into(),
            clap.clean_aperture_width_d,
        );
        let height = ratio(
            clap.clean_aperture_height_n.into(),
            clap.clean_aperture_height_d,
        );
        let margin = |whole: u32, part: f64| (f64::from(whole) - part) / 2.0;
        let x = margin(picture.size.0, width) + ratio(clap.horiz_off_n.into(), clap.horiz_off_d);
        let y = margin(picture.size.1, height) + ratio(clap.vert_off_n.into(), clap.vert_off_d);
        picture.set_crop([x, y, width.round(), height.round()]);
        if extensions.get::<Pasp>().is_none() {
            picture.set_display_size((tkhd.width.integer().into(), tkhd.height.integer().into()));
        }
    }

    let [[a, b, c, d], [e, f, g, h]] =
        [&tkhd.matrix, &mvhd.matrix].map(|m| [m.a, m.b, m.c, m.d].map(f64::from));
    picture.set_matrix([a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h]);
    picture
}

fn colorimetry(colr: Atom) -> Option<VideoColorimetry> {
    let Colr::Nclx {
        colour_primaries,
        transfer_characteristics,
        matrix_coefficients,
        full_range_flag,
    } = colr.decode()?
    else {
        return None;
    };
    Some(VideoColorimetry::new(
        if full_range_flag {
            VideoColorRange::Range0_255
        } else {
            VideoColorRange::Range16_235
        },
        VideoColorMatrix::from_iso(matrix_coefficients.into()),
        VideoTransferFunction::from_iso(transfer_characteristics.into()),
        VideoColorPrimaries::from_iso(colour_primaries.into()),
    ))
}

/// Fills in the byte order and the speakers. The patch makes PCM readable by 1.22's `qtdemux`.
pub fn sound(entry: Atom, track: &mut Track) -> Option<Patch> {
    let extensions = match entry.field::<u16>(8)? {
        1 => entry.skip(44),
        2 => entry.skip(64),
        _ => entry.skip(28),
    };
    let find = |name| (extensions.find(&[name])).or(extensions.find(&[b"wave", name]));
    track.speakers = find(b"chan").and_then(speakers).unwrap_or_default();
    track.is_little_endian = find(b"enda").map(|enda| enda.field::<u16>(0) != Some(0));

    // It gives every sample the time zero, unless told that they are all of one size.
    if &entry.name == b"lpcm" {
        let (offset, bytes) = (entry.offset + 20, vec![0; 2]);
        return Some(Patch { offset, bytes });
    }
    // It knows ISO's formats only by their names in QuickTime.
    let pcm: PcmC = extensions.get()?;
    track.is_little_endian = Some(!pcm.big_endian);
    let name = match (&entry.name, pcm.sample_size) {
        (b"ipcm", 16) => b"twos",
        (b"ipcm", 24) => b"in24",
        (b"ipcm", 32) => b"in32",
        (b"fpcm", 32) => b"fl32",
        (b"fpcm", 64) => b"fl64",
        _ => return None,
    };
    Some(entry.renamed(name))
}

/// Core Audio's channel layout: a list of labels, a bitmap, or one of its named layouts.
fn speakers(chan: Atom) -> Option<Vec<AudioChannelPosition>> {
    use AudioChannelPosition::{FrontLeftOfCenter as Lc, FrontRightOfCenter as Rc};
    const LABELS: [AudioChannelPosition; 11] = [L, R, C, Lfe, Ls, Rs, Lc, Rc, Cs, Sl, Sr];

    let layout: &[_] = match chan.field::<u16>(4)? {
        0 => {
            let label = |index| match chan.field::<u32>(16 + 20 * index as usize)? {
                33 => Some(Sl),
                34 => Some(Sr),
                label => LABELS.get(label.checked_sub(1)? as usize).copied(),
            };
            return (0..chan.field::<u32>(12)?).map(label).collect();
        }
        1 => {
            let bitmap: u32 = chan.field(8)?;
            let present = (0..LABELS.len()).filter(|bit| bitmap >> bit & 1 == 1);
            return Some(present.map(|bit| LABELS[bit]).collect());
        }
        108 | 132 => &[L, R, Ls, Rs],
        109 | 118 => &[L, R, Ls, Rs, C],
        113 => &[L, R, C],
        114 => &[C, L, R],
        115 => &[L, R, C, Cs],
        116 => &[C, L, R, Cs],
        117 => &[L, R, C, Ls, Rs],
        119 => &[L, C, R, Ls, Rs],
        120 => &[C, L, R, Ls, Rs],
        121 => &[L, R, C, Lfe, Ls, Rs],
        122 => &[L, R, Ls, Rs, C, Lfe],
        123 => &[L, C, R, Ls, Rs, Lfe],
        124 => &[C, L, R, Ls, Rs, Lfe],
        125 => &[L, R, C, Lfe, Ls, Rs, Cs],
        131 => &[L, R, Cs],
        133 => &[L, R, Lfe],
        136 => &[L, R, C, Lfe],
        137 => &[L, R, C, Lfe, Cs],
        _ => return None,
    };
    Some(layout.to_vec())
}
