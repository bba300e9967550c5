//! A desktop drawn by this program.

use anyhow::Result;

use crate::script::{HEIGHT, Screen, WIDTH, document_line};

const CELL: (usize, usize) = (10, 20);

/// A text window, with its corner in pixels and its size in characters.
struct Window {
    corner: (usize, usize),
    columns: usize,
    rows: usize,
    paper: [u8; 3],
    ink: [u8; 3],
}

const EDITOR: Window = Window {
    corner: (23, 310),
    columns: 88,
    rows: 36,
    paper: [40, 34, 30],
    ink: [200, 225, 215],
};
const DOCUMENT: Window = Window {
    corner: (950, 45),
    columns: 94,
    rows: 50,
    paper: [250, 250, 250],
    ink: [20, 20, 20],
};

pub struct Generated {
    pixels: Vec<u8>,
    cursor: usize,
    top_line: usize,
}

impl Generated {
    pub fn new() -> Self {
        let wallpaper = |index: usize| {
            let (x, y) = (index % WIDTH, index / WIDTH);
            [
                (120 + y / 12) as u8,
                (70 + x / 30) as u8,
                (30 + (x + y) / 60) as u8,
                0,
            ]
        };
        let pixels = (0..WIDTH * HEIGHT).flat_map(wallpaper).collect();
        let mut screen = Self {
            pixels,
            cursor: EDITOR.columns * EDITOR.rows / 2,
            top_line: 0,
        };
        screen.fill(&EDITOR, 1000..1000 + EDITOR.rows / 2);
        screen.fill(&DOCUMENT, 0..DOCUMENT.rows);
        screen
    }

    fn fill(&mut self, window: &Window, lines: std::ops::Range<usize>) {
        let mut lines = lines.map(|number| document_line(number, window.columns));
        for row in 0..window.rows {
            let line = lines.next().unwrap_or_default();
            let padded = line
                .chars()
                .chain(std::iter::repeat(' '))
                .take(window.columns);
            for (column, letter) in padded.enumerate() {
                self.draw(window, row * window.columns + column, letter);
            }
        }
    }

    /// Draws a letter as a few soft-edged strokes that its code picks.
    fn draw(&mut self, window: &Window, cell: usize, letter: char) {
        let mut coverage = [[0u16; CELL.0]; CELL.1];
        let mut rng = fastrand::Rng::with_seed(letter.into());
        for stroke in 0..if letter == ' ' { 0 } else { 4 } {
            let (x, y) = (rng.usize(1..7), rng.usize(4..15));
            for step in 0..7 {
                let (x, y) = if stroke % 2 == 0 {
                    (x, y / 2 + 3 + step)
                } else {
                    (1 + step, y)
                };
                coverage[y][x] = 255;
                coverage[y][x + 1] = coverage[y][x + 1].max(90);
            }
        }
        let left = window.corner.0 + cell % window.columns * CELL.0;
        let top = window.corner.1 + cell / window.columns * CELL.1;
        for (y, row) in coverage.iter().enumerate() {
            for (x, ink) in row.iter().enumerate() {
                let pixel = &mut self.pixels[((top + y) * WIDTH + left + x) * 4..][..3];
                for (channel, value) in pixel.iter_mut().enumerate() {
                    let (paper, pen) = (window.paper[channel], window.ink[channel]);
                    *value = ((u16::from(paper) * (255 - ink) + u16::from(pen) * ink) / 255) as u8;
                }
            }
        }
    }
}

impl Screen for Generated {
    fn type_key(&mut self, key: char) -> Result<()> {
        self.draw(&EDITOR, self.cursor, key);
        self.cursor += 1;
        self.draw(&EDITOR, self.cursor, '_');
        Ok(())
    }

    fn scroll(&mut self) -> Result<()> {
        self.top_line += 3;
        self.fill(&DOCUMENT, self.top_line..self.top_line + DOCUMENT.rows);
        Ok(())
    }

    fn show(&mut self, picture: Vec<u8>, width: usize, _height: usize) -> Result<()> {
        for (to, from) in self
            .pixels
            .chunks_mut(WIDTH * 4)
            .zip(picture.chunks(width * 4))
        {
            to[..from.len()].copy_from_slice(from);
        }
        Ok(())
    }

    fn pixels(&self) -> &[u8] {
        &self.pixels
    }
}
