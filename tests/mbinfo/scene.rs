//! Seeded sequences of everything that happens on a screen.

use gst_hw_tests::Picture;
use gst_video::VideoFormat::I420;

/// Detail that takes a low bitrate many frames to draw.
pub fn page(seed: u64) -> Picture {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut picture = Picture::new(I420, 320, 240, |row| row.fill(128));
    for row in picture.planes[0].iter_mut().step_by(3) {
        row.chunks_mut(3)
            .for_each(|dot| dot.fill(if rng.u8(..5) == 0 { 30 } else { 128 }));
    }
    picture
}

#[derive(Clone, Copy)]
enum Activity {
    Rest,
    Typing,
    Pointing,
    Scrolling,
    Fading,
    Video,
}

/// An endless clip in the format of its first picture, which is planar or NV12.
pub struct Scene {
    rng: fastrand::Rng,
    picture: Picture,
    pointer: (usize, usize),
    activity: Activity,
    frames_left: usize,
}

impl Scene {
    pub fn new(seed: u64, picture: Picture) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            picture,
            pointer: (0, 0),
            activity: Activity::Typing,
            frames_left: 30,
        }
    }

    /// A place for a rectangle's corner, often at an edge.
    fn place(&mut self) -> (usize, usize) {
        let mut along = |length: u32| {
            let length = length as usize;
            self.rng
                .usize(..length + 16)
                .saturating_sub(8)
                .min(length - 1)
        };
        (along(self.picture.width), along(self.picture.height))
    }

    /// Paints a rectangle with noise, stripes, one flat colour or the two extremes.
    fn scribble(&mut self, largest: usize) {
        let (corner, size) = (self.place(), [(); 2].map(|()| self.rng.usize(1..=largest)));
        let (style, mut rng) = (self.rng.u8(..4), self.rng.fork());
        let colour = rng.u8(..);
        paint(&mut self.picture, corner, size, |x, _| match style {
            0 => rng.u8(..),
            1 => colour.wrapping_add(x as u8 / 2 % 2 * 90),
            2 => colour,
            _ => 255 * u8::from(rng.bool()),
        });
    }
}

/// Sets the samples of a rectangle in every plane, from their column and their value, at 8 bits.
fn paint(
    picture: &mut Picture,
    (left, top): (usize, usize),
    [width, height]: [usize; 2],
    mut value: impl FnMut(usize, u8) -> u8,
) {
    let extra_bits = picture.info().comp_depth(0) - 8;
    let bytes = if extra_bits > 0 { 2 } else { 1 };
    let size = (picture.width as usize, picture.height as usize);
    for rows in &mut picture.planes {
        let (across, down) = (rows[0].len() / bytes, rows.len());
        let rows = rows.iter_mut().skip(top * down / size.1);
        for row in rows.take((height * down).div_ceil(size.1)) {
            let samples = row
                .chunks_mut(bytes)
                .enumerate()
                .skip(left * across / size.0);
            for (x, sample) in samples.take((width * across).div_ceil(size.0)) {
                let old = u16::from_le_bytes([sample[0], *sample.get(1).unwrap_or(&0)]);
                let new = u16::from(value(x, (old >> extra_bits) as u8)) << extra_bits;
                sample.copy_from_slice(&new.to_le_bytes()[..bytes]);
            }
        }
    }
}

impl Iterator for Scene {
    type Item = Picture;

    fn next(&mut self) -> Option<Picture> {
        use Activity::*;
        if self.frames_left == 0 {
            let choices = [
                Rest, Rest, Typing, Typing, Pointing, Scrolling, Fading, Video,
            ];
            self.activity = self.rng.choice(choices)?;
            self.frames_left = self.rng.usize(1..25);
        }
        self.frames_left -= 1;
        let whole = [self.picture.width, self.picture.height].map(|size| size as usize);
        match self.activity {
            Typing if self.rng.bool() => self.scribble(20),
            Pointing => self.pointer = self.place(),
            Scrolling if self.frames_left.is_multiple_of(4) => {
                for rows in &mut self.picture.planes {
                    let step = 4 * rows.len() / whole[1];
                    rows.rotate_left(step);
                }
            }
            // This has x264 weigh its references.
            Fading if self.frames_left < 3 => {
                paint(&mut self.picture, (0, 0), whole, |_, old| {
                    old - old / 8 + 12
                });
            }
            Video if self.frames_left < 8 => self.scribble(whole[0]),
            _ => {}
        }
        let mut shown = self.picture.clone();
        paint(&mut shown, self.pointer, [7, 11], |_, old| !old);
        Some(shown)
    }
}
