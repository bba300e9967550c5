//! Blu-ray's subtitles: run-length coded pictures, a palette, and where to show them.

use std::collections::HashMap;

use gst_video::{
    VideoFormat, VideoFrameFlags, VideoMeta, VideoOverlayComposition, VideoOverlayFormatFlags,
    VideoOverlayRectangle,
};

const PALETTE: u8 = 0x14;
const OBJECT: u8 = 0x15;
const COMPOSITION: u8 = 0x16;
const END: u8 = 0x80;
/// The largest picture that the format allows.
const LARGEST_SIDE: u32 = 4096;

#[derive(Default)]
pub struct Decoder {
    /// The AYUV of each palette's entries.
    colours: HashMap<(u8, u8), [u8; 4]>,
    /// The size and the runs of each picture.
    objects: HashMap<u32, Vec<u8>>,
    /// The composition that is being read, and the one that is showing.
    next: Vec<u8>,
    showing: Vec<u8>,
    /// The same composition for each frame of this size, so that it is uploaded once.
    drawn: Option<((u32, u32), Option<VideoOverlayComposition>)>,
}

fn word(high: u8, low: u8) -> u32 {
    u16::from_be_bytes([high, low]).into()
}

impl Decoder {
    pub fn read(&mut self, mut segments: &[u8]) {
        while let Some(&[kind, high, low]) = segments.split_off(..3)
            && let Some(body) = segments.split_off(..word(high, low) as usize)
        {
            match (kind, body) {
                (PALETTE, &[id, _, ref entries @ ..]) => {
                    for &[index, y, cr, cb, alpha] in entries.as_chunks().0 {
                        self.colours.insert((id, index), [alpha, y, cb, cr]);
                    }
                }
                (OBJECT, &[high, low, _, 0x80..=0xff, _, _, _, ref first @ ..]) => {
                    self.objects.insert(word(high, low), first.into());
                }
                (OBJECT, &[high, low, _, _, ref more @ ..]) => {
                    self.objects
                        .entry(word(high, low))
                        .or_default()
                        .extend(more);
                }
                (COMPOSITION, _) => self.next = body.into(),
                (END, _) => (self.showing, self.drawn) = (self.next.clone(), None),
                _ => {}
            }
        }
    }

    pub fn composition(&mut self, frame: (u32, u32)) -> Option<VideoOverlayComposition> {
        if self.drawn.as_ref().is_none_or(|(size, _)| *size != frame) {
            self.drawn = Some((frame, self.compose(frame)));
        }
        self.drawn.clone()?.1
    }

    /// A film is often cropped or at 4K, while its subtitles are laid out for a whole 1080p screen.
    fn compose(&self, (columns, rows): (u32, u32)) -> Option<VideoOverlayComposition> {
        let (&[a, b, c, d, _, _, _, _, _, palette, _], mut rest) =
            self.showing.split_first_chunk()?;
        let (screen, frame) = (
            [word(a, b), word(c, d)].map(f64::from),
            [columns, rows].map(f64::from),
        );
        let scale = (frame[0] / screen[0]).max(frame[1] / screen[1]).min(16.0);
        let place = |axis: usize, start: u32, length: u32| {
            let length = (f64::from(length) * scale).round();
            let start = (f64::from(start) - screen[axis] / 2.0) * scale + frame[axis] / 2.0;
            (
                start.min(frame[axis] - length).max(0.0) as i32,
                length.max(1.0) as u32,
            )
        };

        let mut rectangles = Vec::new();
        while let Some(&[a, b, _, flags, c, d, e, f]) = rest.split_off(..8) {
            // The part of a picture that a wipe shows is passed over.
            rest = rest.get(if flags >= 0x80 { 8 } else { 0 }..)?;
            let (pixels, width, height) = self.pixels(word(a, b), palette)?;
            let ((x, width), (y, height)) =
                (place(0, word(c, d), width), place(1, word(e, f), height));
            let flags = VideoOverlayFormatFlags::empty();
            rectangles.push(VideoOverlayRectangle::new_raw(
                &pixels, x, y, width, height, flags,
            ));
        }
        VideoOverlayComposition::new(&rectangles)
            .ok()
            .filter(|_| !rectangles.is_empty())
    }

    fn pixels(&self, object: u32, palette: u8) -> Option<(gst::Buffer, u32, u32)> {
        let (&[a, b, c, d], runs) = self.objects.get(&object)?.split_first_chunk()?;
        let is_usable = |side: &u32| (1..=LARGEST_SIDE).contains(side);
        let (width, height) = (
            Some(word(a, b)).filter(is_usable)?,
            Some(word(c, d)).filter(is_usable)?,
        );
        let mut pixels = vec![[0; 4]; (width * height) as usize];
        let mut bytes = runs.iter().copied();
        for row in pixels.chunks_mut(width as usize) {
            let mut row = row.iter_mut();
            while let (length @ 1.., index) = run(&mut bytes).unwrap_or_default() {
                let colour = self.colours.get(&(palette, index)).unwrap_or(&[0; 4]);
                row.by_ref().take(length).for_each(|pixel| *pixel = *colour);
            }
        }
        let mut buffer = gst::Buffer::from_mut_slice(pixels.into_flattened());
        let flags = VideoFrameFlags::empty();
        VideoMeta::add(buffer.make_mut(), flags, VideoFormat::Ayuv, width, height).ok()?;
        Some((buffer, width, height))
    }
}

/// A length and an index into the palette. A length of zero ends a row.
fn run(bytes: &mut impl Iterator<Item = u8>) -> Option<(usize, u8)> {
    if let index @ 1.. = bytes.next()? {
        return Some((1, index));
    }
    let flags = bytes.next()?;
    let length = match flags & 0x40 {
        0 => word(0, flags & 0x3f),
        _ => word(flags & 0x3f, bytes.next()?),
    };
    Some((
        length as usize,
        if flags >= 0x80 { bytes.next()? } else { 0 },
    ))
}
