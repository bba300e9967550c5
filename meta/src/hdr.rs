//! The HDR meta: what the bitstream says about one frame's light.
//!
//! `hdrparse` and `hwnvdec` attach it and `cltonemap` reads it. It is the custom meta [`NAME`],
//! whose `data` field is a `GBytes` that holds a [`Levels`], followed by a [`Reshaping`] if the
//! frame has one, in the machine's byte order.

use bytemuck::{Pod, Zeroable};
use gst::meta::CustomMeta;

/// The name under which the meta is registered.
pub const NAME: &str = "GstHwHdrMeta";
const FIELD: &str = "data";

/// Light levels in nits. Zero means that the stream does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Levels {
    /// The brightest part of this scene, from HDR10+ or Dolby Vision.
    pub scene_peak: f32,
    /// The average of this scene, from HDR10+ or Dolby Vision.
    pub scene_average: f32,
    /// The peak of the mastering display.
    pub mastering_peak: f32,
    /// The brightest pixel of the whole stream (MaxCLL).
    pub content_peak: f32,
}

/// One piece of a [`ReshapingCurve`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Piece {
    /// The component's value from which this piece applies.
    pub start: f32,
    /// Weights of 1, x and x², where x is the curve's own component.
    pub polynomial: [f32; 3],
    /// Weights of the first three powers of a, b, c, ab, ac, bc and abc, the three components.
    pub mmr: [[f32; 7]; 3],
}

/// Maps one coded component, from 0 to 1, back to the value that was graded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct ReshapingCurve {
    /// How many of `pieces` are used: at least one.
    pub count: u32,
    /// The coded values that the pieces cover. Others count as the nearer end.
    pub range: [f32; 2],
    pub pieces: [Piece; 8],
}

/// How to turn a Dolby Vision picture that is not ordinary video (profile 5) into light.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Reshaping {
    pub curves: [ReshapingCurve; 3],
    /// Subtracted from the reshaped components.
    pub offset: [f32; 3],
    /// From there to PQ-coded channels, row by row.
    pub to_channels: [[f32; 3]; 3],
    /// From those channels' light to Hunt-Pointer-Estevez cone responses, row by row.
    pub to_cones: [[f32; 3]; 3],
}

/// The contents of the meta.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HdrMeta {
    pub levels: Levels,
    pub reshaping: Option<Box<Reshaping>>,
}

impl HdrMeta {
    /// Attaches the meta to `buffer`, in place of any that it has.
    pub fn attach(&self, buffer: &mut gst::BufferRef) {
        register();
        Self::remove(buffer);
        let mut data = bytemuck::bytes_of(&self.levels).to_vec();
        if let Some(reshaping) = &self.reshaping {
            data.extend(bytemuck::bytes_of(&**reshaping));
        }
        CustomMeta::add(buffer, NAME)
            .expect("the meta is registered")
            .mut_structure()
            .set(FIELD, glib::Bytes::from_owned(data));
    }

    /// Reads the meta of `buffer`. One of the wrong type or size, or with impossible values,
    /// counts as none.
    pub fn from_buffer(buffer: &gst::BufferRef) -> Option<Self> {
        let meta = crate::custom::find(buffer, NAME)?;
        let data = meta.structure().get::<glib::Bytes>(FIELD).ok()?;
        let finite = |word: &[u8; 4]| f32::from_ne_bytes(*word).is_finite();
        if !data.as_chunks().0.iter().all(finite) {
            return None;
        }
        let (levels, rest) = data.split_at_checked(size_of::<Levels>())?;
        let reshaping = match rest {
            [] => None,
            _ => {
                let reshaping: Reshaping = bytemuck::try_pod_read_unaligned(rest).ok()?;
                let whole = |c: &ReshapingCurve| (1..=c.pieces.len()).contains(&(c.count as usize));
                Some(
                    reshaping
                        .curves
                        .iter()
                        .all(whole)
                        .then(|| reshaping.into())?,
                )
            }
        };
        Some(Self {
            levels: bytemuck::pod_read_unaligned(levels),
            reshaping,
        })
    }

    /// Takes the meta off `buffer`.
    pub fn remove(buffer: &mut gst::BufferRef) {
        while let Ok(meta) = CustomMeta::from_mut_buffer(buffer, NAME) {
            if meta.remove().is_err() {
                break;
            }
        }
    }
}

/// Registers the meta, unless another copy of this crate in the process has.
pub fn register() {
    crate::custom::register(NAME);
}
