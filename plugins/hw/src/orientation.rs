//! Follows a stream's orientation tag.

use gst::tags::ImageOrientation;
use gst_hw_render::Orientation;
use gst_video::VideoOrientationMethod;

/// What the latest tags of each scope said.
#[derive(Clone, Copy, Default)]
pub struct OrientationTags {
    stream: Option<VideoOrientationMethod>,
    global: Option<VideoOrientationMethod>,
}

impl OrientationTags {
    /// Takes in any event on its way downstream.
    pub fn follow(&mut self, event: &gst::EventRef) {
        match event.view() {
            // The whole file's tags hold for its next stream too.
            gst::EventView::StreamStart(_) => self.stream = None,
            gst::EventView::Tag(event) => {
                let own = match event.tag().scope() {
                    gst::TagScope::Global => &mut self.global,
                    _ => &mut self.stream,
                };
                *own = VideoOrientationMethod::from_tag(event.tag()).or(*own);
            }
            _ => {}
        }
    }

    pub fn orientation(self) -> Orientation {
        self.stream
            .or(self.global)
            .map(Orientation::of)
            .unwrap_or_default()
    }
}

/// `event`, saying that the picture is upright if it says anything of that.
pub fn upright(event: gst::Event) -> gst::Event {
    let gst::EventView::Tag(tagged) = event.view() else {
        return event;
    };
    if tagged.tag().get::<ImageOrientation>().is_none() {
        return event;
    }
    let mut tags = tagged.tag_owned();
    tags.make_mut()
        .add::<ImageOrientation>(&"rotate-0", gst::TagMergeMode::Replace);
    gst::event::Tag::builder(tags)
        .seqnum(event.seqnum())
        .build()
}
