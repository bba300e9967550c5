//! The batch meta: which frame each slot of a tensor shows, and how.
//!
//! `cltensor` attaches it. It is the custom meta [`NAME`], whose `data` field is a `GBytes` that
//! holds a [`Slot`] for each filled slot, in order and in the machine's byte order.
//!
//! An application can also [`aim`] a frame at certain slots.

use bytemuck::{Pod, Zeroable};
use gst::ClockTime;

/// The name under which the meta is registered.
pub const NAME: &str = "GstHwBatchMeta";
const FIELD: &str = "data";
/// The name of the meta that [`aim`] attaches. Its `slots` field is a `GstValueArray` of `guint`.
pub const AIM_NAME: &str = "GstHwBatchAimMeta";
const AIM_FIELD: &str = "slots";

/// Takes a point `(x, y)` to `(a*x + b*y + c, d*x + e*y + f)`. A pixel's corners are whole numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Transform(pub [[f64; 3]; 2]);

impl Transform {
    pub fn point(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        self.0.map(|[a, b, c]| a * x + b * y + c)
    }

    /// For a box given by its left, top, right and bottom.
    pub fn bounds(&self, [left, top, right, bottom]: [f64; 4]) -> [f64; 4] {
        let ([x0, y0], [x1, y1]) = (self.point([left, top]), self.point([right, bottom]));
        [x0.min(x1), y0.min(y1), x0.max(x1), y0.max(y1)]
    }
}

/// A time in nanoseconds, or all ones for none, as in GStreamer's C interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Time(u64);

impl Time {
    pub fn get(self) -> Option<ClockTime> {
        ClockTime::try_from(self.0).ok()
    }
}

impl From<Option<ClockTime>> for Time {
    fn from(time: Option<ClockTime>) -> Self {
        Self(time.map_or(u64::MAX, ClockTime::nseconds))
    }
}

/// One frame of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Slot {
    /// Its place in the batch.
    pub index: u64,
    /// The number in the name of the sink pad that it came through.
    pub pad: u64,
    /// The offset of its buffer.
    pub offset: u64,
    pub pts: Time,
    pub duration: Time,
    /// Its position in its file or stream.
    pub stream_time: Time,
    pub running_time: Time,
    /// The width and height of its visible picture, once that is upright.
    pub upright_size: [u32; 2],
    /// From the slot's pixels to those of that picture.
    pub to_upright: Transform,
    /// From the slot's pixels to those of the frame as it came, before its crop and its turn.
    pub to_source: Transform,
}

pub fn attach(buffer: &mut gst::BufferRef, slots: &[Slot]) {
    let data = glib::Bytes::from_owned(bytemuck::cast_slice::<_, u8>(slots).to_vec());
    let mut meta = crate::custom::add(buffer, NAME);
    meta.mut_structure().set(FIELD, data);
}

/// The filled slots of a batch. A meta of the wrong type or size counts as none.
pub fn slots(buffer: &gst::BufferRef) -> Option<Vec<Slot>> {
    let meta = crate::custom::find(buffer, NAME)?;
    let data = meta.structure().get::<glib::Bytes>(FIELD).ok()?;
    let each = data.chunks(size_of::<Slot>());
    each.map(|slot| bytemuck::try_pod_read_unaligned(slot).ok())
        .collect()
}

/// Has a frame drawn into each of these slots, in place of the next one. Decoders carry this over
/// from a compressed buffer.
pub fn aim(buffer: &mut gst::BufferRef, slots: &[u32]) {
    let mut meta = crate::custom::add(buffer, AIM_NAME);
    let slots = gst::Array::new(slots.iter().copied());
    meta.mut_structure().set(AIM_FIELD, slots);
}

/// The slots that a frame is aimed at. A meta of the wrong type counts as none.
pub fn aim_of(buffer: &gst::BufferRef) -> Option<Vec<u32>> {
    let meta = crate::custom::find(buffer, AIM_NAME)?;
    let slots = meta.structure().get::<gst::ArrayRef>(AIM_FIELD).ok()?;
    slots.iter().map(|slot| slot.get().ok()).collect()
}

/// Registers the metas, unless another copy of this crate in the process has.
pub fn register() {
    crate::custom::register(AIM_NAME);
    crate::custom::register(NAME);
}
