//! What happens on the screen, frame by frame.

use anyhow::Result;

pub const WIDTH: usize = 1920;
pub const HEIGHT: usize = 1080;
pub const FPS: usize = 30;
pub const SMALL_VIDEO: (usize, usize) = (480, 270);

pub const TEXT: &[u8] = b"the quick brown fox jumps over the lazy dog while five wizards box ";

/// A desktop with an editor, a long document and a video player.
pub trait Screen {
    fn type_key(&mut self, key: char) -> Result<()>;
    /// Moves the document up by three lines, as a notch of a mouse wheel does.
    fn scroll(&mut self) -> Result<()>;
    /// Shows a BGRx picture in the top left corner.
    fn show(&mut self, picture: Vec<u8>, width: usize, height: usize) -> Result<()>;
    /// The whole screen in BGRx.
    fn pixels(&self) -> &[u8];
}

#[derive(Clone, Copy, PartialEq)]
pub enum Script {
    Idle,
    /// Six keys a second.
    Typing,
    /// The pointer moves in every frame, across text and background.
    Pointer,
    /// Twice: 6 s of typing, 2 s still, 2 s of scrolling, 2 s still, 3 s of a small video.
    Mixed,
    Film,
}

impl Script {
    pub fn frames(self) -> usize {
        FPS * if self == Self::Film { 5 } else { 30 }
    }

    /// Does what is due before `frame`. Returns whether that was anything.
    pub fn act(self, screen: &mut dyn Screen, frame: usize) -> Result<bool> {
        let mut play = |(width, height)| screen.show(film(width, height, frame), width, height);
        match (self, frame / FPS % 15) {
            (Self::Film, _) => play((WIDTH, HEIGHT))?,
            (Self::Mixed, 12..) => play(SMALL_VIDEO)?,
            (Self::Mixed, 8..10) if frame.is_multiple_of(3) => screen.scroll()?,
            (Self::Typing, _) | (Self::Mixed, ..6) if frame.is_multiple_of(5) => {
                screen.type_key(TEXT[frame / 5 % TEXT.len()].into())?
            }
            (Self::Pointer, _) => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Where the pointer's tip is, if it shows.
    pub fn pointer(self, frame: usize) -> Option<(usize, usize)> {
        let sweep = |length: usize, period: f32| {
            (length as f32 * (0.5 + 0.45 * (frame as f32 / period).sin())) as usize
        };
        (self == Self::Pointer).then(|| (sweep(WIDTH, 37.0), sweep(HEIGHT, 23.0)))
    }
}

/// Draws a white arrow with a black outline on a BGRx screen.
pub fn draw_pointer(screen: &mut [u8], (left, top): (usize, usize)) {
    const ROWS: usize = 20;
    for y in 0..ROWS {
        let width = 1 + y * 2 / 3;
        let row = &mut screen[((top + y) * WIDTH + left) * 4..][..width * 4];
        row.fill(0);
        if width > 2 && y < ROWS - 1 {
            row[4..(width - 1) * 4].fill(255);
        }
    }
}

/// A frame of two textures that drift across each other, with grain, so that every block changes.
fn film(width: usize, height: usize, frame: usize) -> Vec<u8> {
    let wave = |length: usize, speed: f32, periods: [f32; 2]| -> Vec<f32> {
        let phase = |position: usize| position as f32 + speed * frame as f32;
        (0..length)
            .map(|at| {
                periods
                    .iter()
                    .map(|period| (phase(at) / period).sin())
                    .sum()
            })
            .collect()
    };
    let (near_x, near_y) = (
        wave(width, 3.3, [7.0, 23.0]),
        wave(height, 0.7, [9.0, 31.0]),
    );
    let (far_x, far_y) = (
        wave(width, -1.1, [53.0, 131.0]),
        wave(height, 0.4, [41.0, 97.0]),
    );
    let mut grain = fastrand::Rng::with_seed(frame as u64);
    let mut picture = Vec::with_capacity(width * height * 4);
    for y in 0..height {
        for x in 0..width {
            let (near, far) = (near_x[x] * near_y[y], far_x[x] + far_y[y]);
            let grey = 120.0 + 14.0 * near + 3.0 * grain.f32();
            picture.extend(
                [grey - 12.0 * far, grey + 4.0 * far, grey + 16.0 * far, 0.0].map(|v| v as u8),
            );
        }
    }
    picture
}

/// One line of made-up prose, the same for the same `number`.
pub fn document_line(number: usize, columns: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    let length = rng.usize(columns / 3..columns);
    (0..length)
        .map(|_| {
            if rng.u8(..6) == 0 {
                ' '
            } else {
                rng.lowercase()
            }
        })
        .collect()
}
