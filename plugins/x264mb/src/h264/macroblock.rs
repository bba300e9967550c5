//! The macroblocks of a patch (sections 7.3.4 and 7.3.5).
//!
//! Each is predicted, without motion, from x264's last picture. So no patch needs decoding, and
//! what a pointer uncovers comes back exactly as it was, for a few bits.

use std::collections::HashMap;
use std::io;

use bitstream_io::{BigEndian, BitRecorder, BitWrite};

use super::bits::{self, WriteGolomb, Writer};
use super::cavlc;
use super::residual::Quantizer;
use super::samples::{Block, Samples};
use super::tables::{PATTERNS, PATTERNS_WITHOUT_CHROMA};

/// The values of `mb_type` in a P slice.
const P_16X16: u32 = 0;
const I_PCM: u32 = 30;

pub struct Macroblock {
    /// Its place in raster order.
    pub address: usize,
    /// What it should look like.
    pub wanted: Samples,
    /// What x264 was last given for it, and what a decoder made of that.
    pub original: Samples,
    pub decoded: Samples,
}

/// A value for each 4x4 block of Y, Cb and Cr, by row and column.
type PerBlock<T> = [[[T; 4]; 4]; 3];

/// A macroblock as it is coded.
#[derive(Default)]
struct Residual {
    /// With subsampled chroma, the first level of each chroma block is in `chroma_dc` instead.
    levels: PerBlock<Block>,
    chroma_dc: Vec<Vec<i32>>,
    /// The number of levels that are not zero.
    counts: PerBlock<u8>,
}

impl Macroblock {
    fn residual(&self, luma: Quantizer) -> Residual {
        let mut residual = Residual::default();
        for (component, (width, height)) in self.wanted.sizes.into_iter().enumerate() {
            let quantizer = if component == 0 { luma } else { luma.chroma() };
            let (columns, is_subsampled) = (width / 4, width < 16);
            let mut dc = [0; 16];
            let dc = &mut dc[..columns * height / 4];
            for (block, dc) in dc.iter_mut().enumerate() {
                let (row, column) = (block / columns, block % columns);
                let samples = |of: &Samples| of.block(component, row, column);
                if samples(&self.wanted) == samples(&self.original) {
                    continue;
                }
                let difference = self.wanted.minus(&self.decoded, component, row, column);
                let mut coefficients = quantizer.transform(difference);
                if is_subsampled {
                    *dc = std::mem::take(&mut coefficients[0]);
                }
                let levels = quantizer.levels(&coefficients);
                residual.levels[component][row][column] = levels;
                residual.counts[component][row][column] =
                    levels.iter().filter(|&&level| level != 0).count() as u8;
            }
            if is_subsampled {
                residual.chroma_dc.push(quantizer.dc_levels(dc));
            }
        }
        residual
    }
}

/// The row and column of the 4x4 blocks in one of a macroblock's four quarters.
fn quarter(index: usize) -> [(usize, usize); 4] {
    std::array::from_fn(|block| (index / 2 * 2 + block / 2, index % 2 * 2 + block % 2))
}

impl Residual {
    /// The components that are coded as luma is: all three in 4:4:4.
    fn whole_components(&self) -> usize {
        3 - self.chroma_dc.len()
    }

    fn has_quarter(&self, index: usize) -> bool {
        let mut components = self.counts[..self.whole_components()].iter();
        components.any(|counts| quarter(index).iter().any(|&(y, x)| counts[y][x] > 0))
    }

    /// 0 for no subsampled chroma, 1 for its DC levels alone, and 2 for all of them.
    fn chroma_pattern(&self) -> usize {
        let counts = self.counts[self.whole_components()..].as_flattened();
        if counts.as_flattened().iter().any(|&count| count > 0) {
            return 2;
        }
        self.chroma_dc.iter().flatten().any(|&dc| dc != 0).into()
    }
}

/// Writes the macroblocks of a slice that covers the whole picture.
pub struct SliceData {
    bits: Writer,
    columns: usize,
    rows: usize,
    /// Whether x264's last picture is the second of two references, not the only one.
    has_two_references: bool,
    next_address: usize,
    coded_bits: usize,
    /// Of the macroblocks written so far. Those that were skipped have no levels.
    counts: HashMap<usize, PerBlock<u8>>,
}

impl SliceData {
    pub fn new(header: Writer, (columns, rows): (usize, usize), has_two_references: bool) -> Self {
        Self {
            bits: header,
            columns,
            rows,
            has_two_references,
            next_address: 0,
            coded_bits: 0,
            counts: HashMap::new(),
        }
    }

    /// About the size so far, and no more than it.
    pub fn bytes(&self) -> usize {
        self.coded_bits / 8
    }

    pub fn write(&mut self, macroblock: &Macroblock, quantizer: Quantizer) -> io::Result<()> {
        let address = macroblock.address;
        self.bits.write_ue((address - self.next_address) as u32)?; // mb_skip_run
        self.next_address = address + 1;

        let residual = macroblock.residual(quantizer);
        let mut coded = BitRecorder::<u32, BigEndian>::new();
        self.write_predicted(&mut coded, address, &residual)?;
        let samples: usize = macroblock.wanted.sizes.iter().map(|(w, h)| w * h).sum();
        let raw_bits = samples * usize::from(quantizer.depth());
        self.coded_bits += raw_bits.min(coded.written() as usize);

        // The levels of Annex A allow a macroblock little more than its raw size.
        if coded.written() as usize > raw_bits {
            self.counts.insert(address, [[[16; 4]; 4]; 3]);
            self.write_raw(&macroblock.wanted, quantizer.depth())
        } else {
            self.counts.insert(address, residual.counts);
            coded.playback(&mut self.bits)
        }
    }

    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        let rest = self.columns * self.rows - self.next_address;
        if rest > 0 {
            self.bits.write_ue(rest as u32)?; // mb_skip_run
        }
        bits::finish(self.bits)
    }

    fn write_raw(&mut self, samples: &Samples, depth: u8) -> io::Result<()> {
        self.bits.write_ue(I_PCM)?;
        self.bits.byte_align()?;
        for (square, (width, height)) in samples.components.iter().zip(samples.sizes) {
            for &sample in square[..height].iter().flat_map(|row| &row[..width]) {
                self.bits.write_var(depth.into(), sample as u16)?;
            }
        }
        Ok(())
    }

    fn write_predicted(
        &self,
        bits: &mut impl BitWrite,
        address: usize,
        residual: &Residual,
    ) -> io::Result<()> {
        bits.write_ue(P_16X16)?;
        bits.pad(self.has_two_references.into())?; // ref_idx_l0 of 1, which is coded inverted
        bits.write_se(0)?; // The motion, which no macroblock has, across
        bits.write_se(0)?; // and down

        let quarters = || (0..4).filter(|&index| residual.has_quarter(index));
        let chroma = residual.chroma_pattern();
        let pattern = chroma << 4 | quarters().map(|index| 1 << index).sum::<usize>();
        bits.write_ue(match residual.chroma_dc.is_empty() {
            true => PATTERNS_WITHOUT_CHROMA[pattern].into(),
            false => PATTERNS[pattern].into(),
        })?;
        if pattern == 0 {
            return Ok(());
        }
        bits.write_se(0)?; // mb_qp_delta

        for component in 0..residual.whole_components() {
            let neighbours = self.neighbours(address, component, &residual.counts, (4, 4));
            for (row, column) in quarters().flat_map(quarter) {
                let levels = &residual.levels[component][row][column];
                cavlc::write_block(bits, levels, neighbours(row, column))?;
            }
        }
        if chroma > 0 {
            for dc in &residual.chroma_dc {
                cavlc::write_block(bits, dc, 0)?;
            }
        }
        if chroma > 1 {
            for (component, dc) in (1..).zip(&residual.chroma_dc) {
                let size = (2, dc.len() / 2);
                let neighbours = self.neighbours(address, component, &residual.counts, size);
                for (row, column) in (0..dc.len()).map(|block| (block / 2, block % 2)) {
                    let levels = &residual.levels[component][row][column];
                    cavlc::write_block(bits, &levels[1..], neighbours(row, column))?;
                }
            }
        }
        Ok(())
    }

    /// For a 4x4 block's row and column, the mean count of the blocks left of it and above it.
    fn neighbours(
        &self,
        address: usize,
        component: usize,
        own: &PerBlock<u8>,
        (columns, rows): (usize, usize),
    ) -> impl Fn(usize, usize) -> u8 {
        let counts = |address| self.counts.get(&address).copied().unwrap_or_default()[component];
        let left = (!address.is_multiple_of(self.columns)).then(|| counts(address - 1));
        let above = address.checked_sub(self.columns).map(counts);
        let own = own[component];
        move |row, column| {
            let left = match column {
                0 => left.map(|counts| counts[row][columns - 1]),
                _ => Some(own[row][column - 1]),
            };
            let above = match row {
                0 => above.map(|counts| counts[rows - 1][column]),
                _ => Some(own[row - 1][column]),
            };
            match (left, above) {
                (Some(left), Some(above)) => (left + above).div_ceil(2),
                _ => left.or(above).unwrap_or(0),
            }
        }
    }
}
