//! Which blocks of a frame are unchanged, and which of those an encoder skipped.
//!
//! Both are custom metas with plain fields, so any language can build and read them with
//! GStreamer's own API. `docs/screen-encoding.md` lists the fields.

mod block_map;
mod seal;

use std::sync::Once;

use gst::meta::CustomMeta;

pub use block_map::{Area, BlockMap, Grid, MACROBLOCK_SIZE, Rect};

pub use crate::MAX_DIMENSION;

/// Why a meta, or a part of one, is not valid.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "a {width}x{height} picture in blocks of {block_size}: \
         each size must be from 1 to {MAX_DIMENSION}"
    )]
    Geometry {
        width: u32,
        height: u32,
        block_size: u32,
    },
    #[error("{found} flags for {expected} blocks: give one byte for each block")]
    FlagCount { expected: usize, found: usize },
    #[error("`damage` has {0} bytes: give four 32-bit integers for each rectangle")]
    DamageLength(usize),
    #[error("the field `{name}` must be present and of type {expected}")]
    Field {
        name: &'static str,
        expected: glib::Type,
    },
}

/// Says which blocks of a frame look as they did in an earlier frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MbInfo {
    /// This frame's number. The producer chooses it, and uses it for no other frame.
    pub frame: u64,
    /// The number of the frame that this one was compared with, if there was one.
    pub since: Option<u64>,
    /// Flags the blocks that have not changed since that frame.
    pub unchanged: BlockMap,
}

impl MbInfo {
    /// The name of the custom meta.
    pub const NAME: &str = "GstMbInfoMeta";

    /// Attaches the meta to `buffer`, in place of any that it has.
    pub fn attach(&self, buffer: &mut gst::BufferRef) {
        attach(buffer, Self::NAME, self.unchanged.grid(), |fields| {
            fields.set("frame", self.frame);
            fields.set_if_some("since", self.since);
            fields.set("unchanged", self.unchanged.flags());
        });
    }

    /// Attaches the meta, and makes the buffer's memory read-only and marks it as this frame's.
    ///
    /// An element that draws on the frame then has to copy it, which loses the mark. So a consumer
    /// can tell that the meta is still true. Each frame needs memories of its own, though they may
    /// wrap the same bytes.
    pub fn attach_sealed(&self, buffer: &mut gst::BufferRef) {
        self.attach(buffer);
        seal::set(buffer, self.frame);
    }

    /// Whether `buffer` holds the very pixels with which this meta was sealed.
    pub fn is_sealed(&self, buffer: &gst::BufferRef) -> bool {
        seal::is_set(buffer, self.frame)
    }

    /// Reads the meta of `buffer`, if it has one.
    pub fn from_buffer(buffer: &gst::BufferRef) -> Result<Option<Self>, Error> {
        read(buffer, Self::NAME, |fields, grid| {
            let unchanged = if fields.has_field("damage") {
                BlockMap::outside(grid, rectangles(&field::<glib::Bytes>(fields, "damage")?)?)
            } else {
                BlockMap::from_bytes(grid, field(fields, "unchanged")?)?
            };
            let since = fields.has_field("since").then(|| field(fields, "since"));
            Ok(Self {
                frame: field(fields, "frame")?,
                since: since.transpose()?,
                unchanged,
            })
        })
    }

    /// Removes the meta from `buffer`, as an element that draws on the frame should.
    pub fn remove(buffer: &mut gst::BufferRef) {
        remove(buffer, Self::NAME);
    }
}

/// An encoder's report on one encoded frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MbFeedback {
    /// Flags the blocks that the codec was told it could skip.
    pub hinted: BlockMap,
    /// Flags the hinted blocks that it did skip. It has the grid of `hinted`.
    pub skipped: BlockMap,
}

impl MbFeedback {
    /// The name of the custom meta.
    pub const NAME: &str = "GstMbFeedbackMeta";

    /// Attaches the meta to `buffer`, in place of any that it has.
    pub fn attach(&self, buffer: &mut gst::BufferRef) {
        attach(buffer, Self::NAME, self.hinted.grid(), |fields| {
            fields.set("hinted", self.hinted.flags());
            fields.set("skipped", self.skipped.flags());
        });
    }

    /// Reads the meta of `buffer`, if it has one.
    pub fn from_buffer(buffer: &gst::BufferRef) -> Result<Option<Self>, Error> {
        read(buffer, Self::NAME, |fields, grid| {
            Ok(Self {
                hinted: BlockMap::from_bytes(grid, field(fields, "hinted")?)?,
                skipped: BlockMap::from_bytes(grid, field(fields, "skipped")?)?,
            })
        })
    }
}

/// Registers both metas, unless another copy of this crate in the process already has.
///
/// The plugins call this as they load, and the functions above call it as needed.
pub fn register() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // With no tag but `video`, converters and codecs pass a meta on.
        for name in [MbInfo::NAME, MbFeedback::NAME] {
            if !CustomMeta::is_registered(name) {
                CustomMeta::register(name, &["video"]);
            }
        }
    });
}

fn attach(
    buffer: &mut gst::BufferRef,
    name: &str,
    grid: Grid,
    fill: impl FnOnce(&mut gst::StructureRef),
) {
    remove(buffer, name);
    let mut meta = CustomMeta::add(buffer, name).expect("the meta is registered");
    let fields = meta.mut_structure();
    fields.set("width", grid.width());
    fields.set("height", grid.height());
    fields.set("block-size", grid.block_size());
    fill(fields);
}

fn remove(buffer: &mut gst::BufferRef, name: &str) {
    register();
    while CustomMeta::from_mut_buffer(buffer, name)
        .and_then(|meta| meta.remove())
        .is_ok()
    {}
}

fn read<T>(
    buffer: &gst::BufferRef,
    name: &str,
    parse: impl FnOnce(&gst::StructureRef, Grid) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    register();
    let Ok(meta) = CustomMeta::from_buffer(buffer, name) else {
        return Ok(None);
    };
    let fields = meta.structure();
    let size = |name| field(fields, name);
    let grid = Grid::new(size("width")?, size("height")?, size("block-size")?)?;
    parse(fields, grid).map(Some)
}

fn field<'a, T>(fields: &'a gst::StructureRef, name: &'static str) -> Result<T, Error>
where
    T: glib::value::FromValue<'a> + glib::types::StaticType,
{
    fields.get(name).map_err(|_| Error::Field {
        name,
        expected: T::static_type(),
    })
}

/// Reads an array of `GstVideoRectangle`.
fn rectangles(bytes: &[u8]) -> Result<impl Iterator<Item = Rect>, Error> {
    let (rectangles, []) = bytes.as_chunks::<16>() else {
        return Err(Error::DamageLength(bytes.len()));
    };
    Ok(rectangles.iter().map(|rectangle| {
        let [x, y, width, height] =
            std::array::from_fn(|index| i32::from_ne_bytes(rectangle.as_chunks().0[index]));
        Rect {
            x,
            y,
            width,
            height,
        }
    }))
}
