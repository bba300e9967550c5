//! Keeps a picture of one region of the screen up to date, and says what each frame changed.

use gst_hw_meta::mb_info::{Area, BlockMap, Grid, MACROBLOCK_SIZE, MbInfo, Rect};
use gst_mbinfo_pixels::{Picture, Rows, unchanged_blocks};

use super::display::Display;
use super::frames::Frames;
use super::pointer::Pointer;
use super::transport::{self, Transport};
use super::{Error, PIXEL};

pub struct Capture {
    pub region: Rect,
    grid: Grid,
    transport: Transport,
    frames: Frames,
    /// The pointer as the last frame shows it.
    pointer: Option<Pointer>,
    last_frame: Option<u64>,
    /// The map for every frame of a still screen.
    all_unchanged: BlockMap,
}

pub struct Captured {
    pub buffer: gst::Buffer,
    pub size: (i32, i32),
    /// The pixels that were read from the server for this frame.
    pub fetched_pixels: usize,
}

impl Capture {
    pub fn new(display: &Display, region: Rect) -> Result<Self, Error> {
        let grid = Grid::macroblocks(region.width as u32, region.height as u32)?;
        Ok(Self {
            region,
            grid,
            transport: Transport::new(display, region)?,
            frames: Frames::new(grid),
            pointer: None,
            last_frame: None,
            all_unchanged: BlockMap::uniform(grid, true),
        })
    }

    pub fn release(self, display: &Display) -> Result<(), Error> {
        self.transport.release(display)
    }

    pub fn frame(
        &mut self,
        display: &mut Display,
        pointer: Option<Pointer>,
    ) -> Result<Captured, Error> {
        let mut damage = display.take_damage()?;
        if self.last_frame.is_none() {
            damage.push(self.region);
        }
        if pointer != self.pointer {
            damage.extend(self.pointer.iter().chain(&pointer).map(Pointer::bounds));
            self.pointer = pointer;
        }
        let areas = self.areas_to_fetch(&damage);
        let mut unchanged = match areas.is_empty() {
            true => self.all_unchanged.clone(),
            false => self.refresh(display, &areas)?,
        };

        let since = self.last_frame;
        if since.is_none() {
            unchanged = BlockMap::uniform(self.grid, false);
        }
        let frame = since.map_or_else(crate::first_frame_number, |last| last + 1);
        self.last_frame = Some(frame);
        let mut buffer = self.frames.buffer();
        let meta = MbInfo {
            frame,
            since,
            unchanged,
        };
        meta.attach_sealed(buffer.make_mut());
        Ok(Captured {
            buffer,
            size: (self.region.width, self.region.height),
            fetched_pixels: areas.iter().map(|area| area.x.len() * area.y.len()).sum(),
        })
    }

    /// Whole blocks of the region that cover `damage`, in few pieces that do not overlap.
    fn areas_to_fetch(&self, damage: &[Rect]) -> Vec<Area> {
        let mut areas: Vec<Area> = Vec::new();
        if damage.is_empty() {
            return areas;
        }
        let within_region = damage.iter().map(|rectangle| Rect {
            x: rectangle.x - self.region.x,
            y: rectangle.y - self.region.y,
            ..*rectangle
        });
        for run in BlockMap::outside(self.grid, within_region).unflagged_areas() {
            let mut recent = areas.iter_mut().rev().take(self.grid.columns());
            match recent.find(|area| area.x == run.x && area.y.end == run.y.start) {
                Some(above) => above.y.end = run.y.end,
                None => areas.push(run),
            }
        }
        areas
    }

    /// Reads `areas` from the screen, and flags the blocks that are still the same. Programs often
    /// draw again what is already there.
    fn refresh(&mut self, display: &Display, areas: &[Area]) -> Result<BlockMap, Error> {
        let on_screen = |area: &Area| Rect {
            x: self.region.x + area.x.start as i32,
            y: self.region.y + area.y.start as i32,
            width: area.x.len() as i32,
            height: area.y.len() as i32,
        };
        let rectangles: Vec<_> = areas.iter().map(on_screen).collect();
        let mut rest = self.transport.fetch(display, &rectangles)?;

        let mut flags = vec![1; self.grid.blocks()];
        let mut changed = Vec::new();
        for (area, rectangle) in areas.iter().zip(rectangles) {
            let image;
            (image, rest) = rest.split_at_mut(transport::bytes(&rectangle));
            if let Some(pointer) = &self.pointer {
                pointer.draw(image, rectangle);
            }
            let unchanged = compare(self.frames.newest(), area, image)?;
            let [left, top] = [area.x.start, area.y.start].map(|at| at / MACROBLOCK_SIZE as usize);
            for (row, part) in (top..).zip(unchanged.flags().chunks(unchanged.grid().columns())) {
                flags[row * self.grid.columns() + left..][..part.len()].copy_from_slice(part);
            }
            if !unchanged.is_full() {
                changed.push((area, image));
            }
        }

        let unchanged = BlockMap::from_flags(self.grid, &flags)?;
        if !changed.is_empty() {
            let picture = self.frames.edit(&unchanged);
            for (area, image) in changed {
                let (target, stride) = picture.area_mut(area).next().expect("BGRx has a plane");
                let rows = image.chunks(area.x.len() * PIXEL);
                for (to, from) in target.chunks_mut(stride).zip(rows) {
                    to[..from.len()].copy_from_slice(from);
                }
            }
        }
        Ok(unchanged)
    }
}

/// Flags the blocks of `area` in which `picture` already shows `image`.
fn compare(picture: Picture, area: &Area, image: &[u8]) -> Result<BlockMap, Error> {
    let (mut old, mut new) = (picture.clone(), picture);
    let rows = &mut old.planes[0].rows;
    rows.top = rows.start(area.y.start) + area.x.start * PIXEL;
    new.planes[0].data = image;
    new.planes[0].rows = Rows {
        top: 0,
        stride: (area.x.len() * PIXEL) as isize,
    };
    let grid = Grid::macroblocks(area.x.len() as u32, area.y.len() as u32)?;
    Ok(unchanged_blocks(&old, &new, grid, 0))
}
