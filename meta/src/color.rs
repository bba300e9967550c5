//! The colour meta: a matrix or transfer that a stream states, and that caps have no name for.
//!
//! Caps call such a part unknown, as they do one that nobody states, and an element would go on to
//! guess it. `hdrparse` and `hwnvdec` attach this meta, so that `cltonemap` can refuse instead. It
//! is the custom meta [`NAME`]. Its `guint` fields `matrix` and `transfer` hold the codes of
//! ITU-T H.273, and either may be absent.

/// The name under which the meta is registered.
pub const NAME: &str = "GstHwUnnamedColorMeta";

/// The contents of the meta.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnnamedColor {
    pub matrix: Option<u8>,
    pub transfer: Option<u8>,
}

impl UnnamedColor {
    /// Attaches the meta to `buffer`, unless there is nothing to say or it has one.
    pub fn attach(self, buffer: &mut gst::Buffer) {
        if self == Self::default() || crate::custom::find(buffer, NAME).is_some() {
            return;
        }
        let mut meta = crate::custom::add(buffer.make_mut(), NAME);
        let fields = meta.mut_structure();
        fields.set_if_some("matrix", self.matrix.map(u32::from));
        fields.set_if_some("transfer", self.transfer.map(u32::from));
    }

    /// Reads the meta of `buffer`. Without one, both parts are `None`.
    pub fn from_buffer(buffer: &gst::BufferRef) -> Self {
        let Some(meta) = crate::custom::find(buffer, NAME) else {
            return Self::default();
        };
        let code = |name| u8::try_from(meta.structure().get::<u32>(name).ok()?).ok();
        Self {
            matrix: code("matrix"),
            transfer: code("transfer"),
        }
    }
}
