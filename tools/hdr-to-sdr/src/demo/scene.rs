//! Balloons over a lake at sunset, as light: BT.2020 RGB in nits.
//!
//! It has what tone mapping finds hard: a sun and glints far above white, a smooth sky, deep
//! shadows, and colours outside BT.709. Positions are in picture heights from the top left.

use glam::{Vec2, Vec3, vec2, vec3};
use rayon::prelude::*;

/// The light of the sun's disc.
pub const PEAK: f32 = 4000.0;
const HORIZON: f32 = 0.66;
const SUN: Vec2 = vec2(1.17, 0.5);

struct Balloon {
    centre: Vec2,
    radius: f32,
    /// The colours of its gores, in turn.
    colours: [Vec3; 3],
}

const RED: Vec3 = vec3(0.9, 0.04, 0.01);
const ORANGE: Vec3 = vec3(1.0, 0.3, 0.01);
const YELLOW: Vec3 = vec3(1.0, 0.8, 0.03);
const GREEN: Vec3 = vec3(0.1, 0.6, 0.06);
const TEAL: Vec3 = vec3(0.06, 0.5, 0.55);
const BLUE: Vec3 = vec3(0.04, 0.12, 0.9);
const MAGENTA: Vec3 = vec3(0.7, 0.06, 0.4);
const WHITE: Vec3 = vec3(0.9, 0.85, 0.8);

const BALLOONS: [Balloon; 4] = [
    Balloon::new(0.36, 0.23, 0.135, [RED, YELLOW, ORANGE]),
    Balloon::new(0.74, 0.33, 0.07, [BLUE, TEAL, WHITE]),
    Balloon::new(1.52, 0.2, 0.085, [GREEN, YELLOW, TEAL]),
    Balloon::new(0.98, 0.16, 0.038, [MAGENTA, WHITE, RED]),
];

pub struct Scene {
    width: usize,
    height: usize,
    /// The sky and the mountains, which stand still.
    backdrop: Vec<Vec3>,
}

impl Scene {
    pub fn new(width: usize, height: usize) -> Self {
        let pixel = 1.0 / height as f32;
        let backdrop = (0..width * height).into_par_iter().map(|index| {
            let at = vec2((index % width) as f32, (index / width) as f32) * pixel;
            mountains(sky(at), at, pixel)
        });
        Self {
            width,
            height,
            backdrop: backdrop.collect(),
        }
    }

    pub fn light(&self, x: usize, y: usize, seconds: f32) -> Vec3 {
        let at = vec2(x as f32, y as f32) / self.height as f32;
        match at.y < HORIZON {
            true => self.above_water(at, seconds),
            false => self.water(at, seconds),
        }
    }

    fn above_water(&self, at: Vec2, seconds: f32) -> Vec3 {
        let index = (at * self.height as f32 + 0.5).as_usizevec2();
        let row = index.y.min(self.height - 1);
        let backdrop = self.backdrop[row * self.width + index.x.min(self.width - 1)];
        let pixel = 1.0 / self.height as f32;
        let draw = |behind, balloon: &Balloon| balloon.draw(behind, at, seconds, pixel);
        BALLOONS.iter().fold(backdrop, draw)
    }

    fn water(&self, at: Vec2, seconds: f32) -> Vec3 {
        let depth = at.y - HORIZON;
        // The place on the lake, in perspective.
        let lake = vec2((at.x - 0.9) * 4.0, 9.0) / (depth + 0.09);
        let swell = noise(lake * vec2(0.5, 1.2) + vec2(0.0, 0.9 * seconds)) - 0.5;
        let ripple = noise(lake * vec2(2.2, 5.0) + vec2(0.6, -1.6) * seconds) - 0.5;
        let tilt = (swell + 0.6 * ripple) * (0.006 + 0.12 * depth);
        let mirrored = vec2(
            at.x + 0.25 * tilt,
            (HORIZON - depth + tilt).min(HORIZON - 0.003),
        );
        let reflection = self.above_water(mirrored, seconds) * (0.2 + 0.4 * (-9.0 * depth).exp());

        let path = bell((at.x - SUN.x) / (0.03 + 0.25 * depth)) * ramp(0.03, 0.12, depth);
        let glint = ramp(0.5 - 0.32 * path, 0.62, ripple + 0.5 * swell) * path;
        reflection + vec3(0.4, 1.6, 3.0) + vec3(1.0, 0.62, 0.25) * 2400.0 * glint
    }
}

fn sky(at: Vec2) -> Vec3 {
    let from_sun = at.distance(SUN);
    let warmth = (-1.1 * (at.x - SUN.x).abs()).exp();
    let clear = vec3(9.0, 24.0, 85.0)
        .lerp(vec3(60.0, 70.0, 130.0), ramp(-0.05, 0.4, at.y))
        .lerp(
            vec3(330.0, 125.0, 35.0) * (0.35 + warmth),
            ramp(0.22, 0.66, at.y).powi(2),
        );
    let glow = vec3(1.0, 0.55, 0.16)
        * (1700.0 * (-22.0 * from_sun).exp() + 330.0 * (-6.5 * from_sun).exp());

    // A layer of cloud in perspective, lit on the side that faces the sun.
    let cloud = |at: Vec2| fractal(vec2(at.x - 0.9, 2.2) / (HORIZON + 0.22 - at.y) * 1.5 + 31.0);
    let density = cloud(at);
    let lit = ramp(
        -0.06,
        0.1,
        density - cloud(at + 0.014 * (SUN - at).normalize_or_zero()),
    );
    let sunlight = vec3(1.0, 0.42, 0.2) * (90.0 + 1100.0 * (-3.4 * from_sun).exp());
    let cover = 0.9 * ramp(0.5, 0.68, density) * ramp(0.04, 0.16, from_sun);
    let clouded = clear.lerp(vec3(30.0, 24.0, 46.0) + sunlight * lit * lit, cover) + glow;
    clouded.lerp(vec3(1.0, 0.9, 0.66) * PEAK, ramp(0.036, 0.028, from_sun))
}

/// Three ranges, from the far and hazy one to the near and dark one, with a gap for the sun.
fn mountains(behind: Vec3, at: Vec2, pixel: f32) -> Vec3 {
    let ranges = [
        (0.17, vec3(48.0, 32.0, 52.0)),
        (0.11, vec3(14.0, 12.0, 26.0)),
        (0.05, vec3(1.6, 2.6, 4.5)),
    ];
    let haze = vec3(1.0, 0.42, 0.12) * (-5.0 * at.distance(SUN)).exp();
    ranges.into_iter().fold(behind, |behind, (height, shade)| {
        let outline = fractal(vec2(at.x * 0.5 / height, 90.0 * height));
        let valley = 1.0 - 0.45 * bell((at.x - SUN.x) / 0.3);
        let ridge = HORIZON - height * (0.35 + 1.3 * outline) * valley;
        let rock = 0.7 + 0.6 * fractal(at * vec2(22.0, 30.0) + 200.0 * height);
        let light = shade * rock + haze * 14_000.0 * height * height;
        behind.lerp(light, ramp(ridge - pixel, ridge + pixel, at.y))
    })
}

impl Balloon {
    const fn new(x: f32, y: f32, radius: f32, colours: [Vec3; 3]) -> Self {
        Self {
            centre: vec2(x, y),
            radius,
            colours,
        }
    }

    fn draw(&self, behind: Vec3, at: Vec2, seconds: f32, pixel: f32) -> Vec3 {
        // In radii from its centre.
        let at = (at - self.centre) / self.radius - vec2(0.07, -0.04) * seconds;
        if at.x.abs() > 1.1 || !(-1.1..1.9).contains(&at.y) {
            return behind;
        }
        let soft = pixel / self.radius;
        let inside = |distance: f32| ramp(-soft, soft, distance);
        let span = |from: f32, to: f32| inside(at.y - from) * inside(to - at.y);

        let ropes =
            inside(0.006 - (at.x.abs() - 0.19 + 0.4 * (at.y - 1.35)).abs()) * span(1.3, 1.6);
        let basket = inside(0.11 - at.x.abs()) * span(1.58, 1.76);
        let flicker = 0.75 + 0.25 * (11.0 * seconds + 40.0 * self.centre.x).sin();
        let flame = bell(((at - vec2(0.0, 1.42)) / vec2(0.04, 0.1)).length()) * flicker;
        let behind = behind.lerp(vec3(9.0, 4.5, 2.0), ropes.max(basket))
            + vec3(1.0, 0.6, 0.18) * 3000.0 * flame;

        // A sphere that narrows to a cone.
        let (half_width, edge) = match at.y < 0.55 {
            true => ((1.0 - at.y * at.y).max(1e-4).sqrt(), 1.0 - at.length()),
            false => {
                let half_width = 0.835 - 0.66 * (at.y - 0.55) - 0.18 * (at.y - 0.55).powi(2);
                (
                    half_width.max(1e-4),
                    (half_width - at.x.abs()).min(1.35 - at.y),
                )
            }
        };
        let across = (at.x / half_width).clamp(-1.0, 1.0);
        let gore = across.asin() * 3.0 + 6.5;
        let colour = |gore: f32| self.colours[gore as usize % self.colours.len()];
        let seam = 2.0 * soft / half_width;
        let cloth = (colour(gore - seam) + colour(gore) + colour(gore + seam)) / 3.0;
        let bulge = 0.7 + 0.3 * (gore.fract() * std::f32::consts::PI).sin();
        let sunward = across * (SUN.x - self.centre.x).signum();
        let sunlight = 330.0 * ramp(-0.6, 1.2, sunward).powi(2);
        let burner = 260.0 * flicker * bell((at - vec2(0.0, 1.2)).length() / 0.6);
        behind.lerp(cloth * bulge * (38.0 + sunlight + burner), inside(edge))
    }
}

/// Goes smoothly from 0 at `from` to 1 at `to`.
fn ramp(from: f32, to: f32, x: f32) -> f32 {
    let t = ((x - from) / (to - from)).clamp(0.0, 1.0);
    t * t * (3.0 - 2.0 * t)
}

fn bell(x: f32) -> f32 {
    (-x * x).exp()
}

/// Smooth noise from 0 to 1, with features about 1 apart.
fn noise(at: Vec2) -> f32 {
    let cell = at.floor();
    let corner = |dx: i32, dy: i32| {
        let (x, y) = ((cell.x as i32 + dx) as u32, (cell.y as i32 + dy) as u32);
        let hash = x.wrapping_mul(0x9e37_79b1) ^ y.wrapping_mul(0x85eb_ca77);
        (hash ^ hash >> 15).wrapping_mul(0x2c1b_3c6d) as f32 / u32::MAX as f32
    };
    let weight = (at - cell).map(|t| ramp(0.0, 1.0, t));
    let row = |dy| corner(0, dy) + (corner(1, dy) - corner(0, dy)) * weight.x;
    row(0) + (row(1) - row(0)) * weight.y
}

/// [`noise`] with finer and finer detail.
fn fractal(at: Vec2) -> f32 {
    let octave = |n| noise(at * 2.03_f32.powi(n) + 7.3 * n as f32) / 2.0_f32.powi(n + 1);
    (0..6).map(octave).sum()
}
