//! Numbers the pictures of the spliced stream, and writes their access units.

use std::io;

use super::bits::{self, WriteGolomb};
use super::macroblock::{self, Macroblock};
use super::nal::{self, Framing};
use super::parameter_sets::{Headers, Syntax};
use super::residual::Quantizer;
use super::slice::{Position, Slice};

/// The most stills and patches in a row. With 16 references, each this far from the next, the
/// oldest is still within half the range of the order count.
pub const LONGEST_RUN: u32 = 1000;

const MOST_REFERENCES: usize = 16;

/// The payload of the delimiter of a P picture.
const P_DELIMITER: [u8; 1] = [0x30];

pub struct Splicer {
    syntax: Syntax,
    headers: Headers,
    framing: Framing,
    has_delimiters: bool,
    /// The picture's width and height in macroblocks.
    size: (usize, usize),
    next: Position,
    /// The `frame_num` of x264's latest pictures, the newest first.
    earlier: Vec<u16>,
}

impl Splicer {
    /// x264 must write progressive pictures, all of them references, with lengths before their
    /// units. Its SPS must allow more references than it uses, for the latest patch.
    pub fn new(
        x264: &Headers,
        framing: Framing,
        has_delimiters: bool,
        size: (usize, usize),
    ) -> io::Result<Self> {
        let syntax = Syntax::parse(&x264.sps, &x264.pps[0])?;
        let headers = Headers {
            sps: syntax.spliced_sps(&x264.sps)?,
            pps: vec![x264.pps[0].clone(), syntax.own_pps()?],
        };
        Ok(Self {
            syntax,
            headers,
            framing,
            has_delimiters,
            size,
            next: Position::default(),
            earlier: Vec::new(),
        })
    }

    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// Makes an access unit of x264's the stream's next.
    pub fn adopt(&mut self, access_unit: &[u8]) -> io::Result<Vec<u8>> {
        let units = nal::split(access_unit)?;
        let is_idr = |unit: &&[u8]| nal::kind(unit[0]) == nal::IDR_SLICE;
        if units.iter().any(is_idr) {
            self.earlier.clear();
            self.next = Position {
                idr_id: !self.next.idr_id,
                ..Position::default()
            };
        }

        let mut stream = Vec::with_capacity(access_unit.len() + 128);
        let mut append = |unit: &[u8]| self.framing.append(&mut stream, unit);
        for unit in units {
            match nal::kind(unit[0]) {
                nal::SPS => append(&self.headers.sps),
                nal::PPS => self.headers.pps.iter().for_each(|pps| append(pps)),
                nal::SLICE | nal::IDR_SLICE => {
                    let slice = Slice::parse(unit, &self.syntax)?;
                    append(&slice.to_unit(&self.syntax, self.next, &self.earlier)?);
                }
                _ => append(unit),
            }
        }
        self.earlier.insert(0, self.next.frame_num);
        self.earlier.truncate(MOST_REFERENCES);
        self.pass_reference(false);
        Ok(stream)
    }

    /// Makes the next picture a repeat of the last.
    pub fn still(&mut self) -> io::Result<Vec<u8>> {
        let mut bits = self.next.still_header(&self.syntax)?;
        bits.write_ue((self.size.0 * self.size.1) as u32)?; // mb_skip_run
        self.pass_picture();
        Ok(self.access_unit(nal::SLICE, &bits::finish(bits)?))
    }

    /// Makes the next picture the last one with these macroblocks, which come in raster order.
    ///
    /// If that takes more than `limit` bytes, it returns `None` and the stream is as it was.
    pub fn patch(
        &mut self,
        macroblocks: impl Iterator<Item = Macroblock>,
        quantizer: Quantizer,
        limit: usize,
    ) -> io::Result<Option<Vec<u8>>> {
        let x264_last = *self
            .earlier
            .first()
            .expect("a stream starts with x264's picture");
        let header = self
            .next
            .patch_header(&self.syntax, quantizer.luma(), x264_last)?;
        let mut slice = macroblock::SliceData::new(header, self.size, self.next.follows_patch);
        for macroblock in macroblocks {
            slice.write(&macroblock, quantizer)?;
            if slice.bytes() > limit {
                return Ok(None);
            }
        }
        let stream = self.access_unit(nal::REFERENCE | nal::SLICE, &slice.finish()?);
        if stream.len() > limit {
            return Ok(None);
        }
        self.pass_reference(true);
        Ok(Some(stream))
    }

    fn access_unit(&self, header: u8, slice: &[u8]) -> Vec<u8> {
        let mut stream = Vec::with_capacity(slice.len() + 32);
        if self.has_delimiters {
            let delimiter = nal::unit(nal::DELIMITER, &P_DELIMITER);
            self.framing.append(&mut stream, &delimiter);
        }
        self.framing.append(&mut stream, &nal::unit(header, slice));
        stream
    }

    fn pass_picture(&mut self) {
        // The count is of fields.
        self.next.order_count = self.next.order_count.wrapping_add(2);
    }

    fn pass_reference(&mut self, is_patch: bool) {
        self.pass_picture();
        self.next.frame_num = self.next.frame_num.wrapping_add(1);
        self.next.follows_patch = is_patch;
    }
}

/// Splices any bytes, taken as x264's output: an SPS, a PPS, and then a unit for each picture.
pub fn fuzz(data: &[u8]) -> io::Result<()> {
    let [sps, pps, pictures @ ..] = &nal::split(data)?[..] else {
        return Ok(());
    };
    let (sps, pps) = (sps.to_vec(), vec![pps.to_vec()]);
    let mut splicer = Splicer::new(&Headers { sps, pps }, Framing::Length, true, (4, 4))?;
    for unit in pictures {
        let mut access_unit = Vec::new();
        Framing::Length.append(&mut access_unit, unit);
        let spliced = splicer.adopt(&access_unit)?;
        assert!(nal::split(&spliced).is_ok_and(|units| !units.is_empty()));
        match unit.len() % 2 {
            0 => drop(splicer.still()?),
            _ => drop(splicer.patch(std::iter::empty(), Quantizer::new(20, 8), 100)?),
        }
    }
    Ok(())
}
