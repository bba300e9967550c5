//! A track's sample table and fragments: where each packet is, and when it is shown.
//!
//! A demuxer tells that only by reading every packet.

use std::iter::repeat_n;

use anyhow::{Context, Result, ensure};
use mp4_atom::{
    Co64, Ctts, Mdhd, Stco, Stsc, Stss, Stsz, StszSamples, Stts, Tfdt, Tfhd, Tkhd, Trex, Trun,
};

use super::atom::{self, Atom};
use super::{SAMPLE_TABLE, time, traks};
use crate::{File, Time};

/// Six days at 60 frames a second. A few bytes of a table can claim billions.
const MOST_SAMPLES: usize = 1 << 25;
const NOT_SYNC: u32 = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sample {
    pub offset: u64,
    pub size: u32,
    /// When it is shown, in the track's own time.
    pub time: Time,
    pub duration: Time,
    pub is_sync: bool,
}

/// The samples of the track with this `id`, in decoding order. Gives nothing if they do not all have
/// one description, or the table is of a kind that is not known here.
pub fn samples(file: &mut impl File, id: u64) -> Result<Option<Vec<Sample>>> {
    let top = atom::top_level(file)?;
    let (name, place) = top
        .iter()
        .find(|(name, _)| name == b"moov")
        .context("it has no index")?;
    let (name, offset, body) = (*name, place.start, &file.bytes(place.clone())?);
    let moov = Atom { name, body, offset };
    let is_wanted = |trak: &Atom| {
        trak.get::<Tkhd>()
            .is_some_and(|tkhd| u64::from(tkhd.track_id) == id)
    };
    // A sample takes at least a byte.
    let most = MOST_SAMPLES.min(file.length()? as usize);
    let Some(mut list) = traks(moov)
        .find(is_wanted)
        .and_then(|trak| List::of_table(trak, most))
    else {
        return Ok(None);
    };

    let defaults = moov.find(&[b"mvex"]).into_iter().flat_map(Atom::children);
    let defaults = Vec::from_iter(
        defaults
            .filter(|atom| &atom.name == b"trex")
            .filter_map(Atom::decode),
    );
    for pair in top.windows(2).filter(|pair| &pair[1].0 == b"moof") {
        let (start, (name, place)) = (pair[0].1.end, pair[1].clone());
        let (offset, body) = (place.start, &file.bytes(place)?);
        let added = list.add_fragment(Atom { name, body, offset }, start, id, &defaults);
        added.with_context(|| format!("its fragment at byte {start} is damaged"))?;
    }
    ensure!(
        list.samples.len() <= most,
        "it claims more than {most} frames"
    );
    Ok(Some(list.samples))
}

struct List {
    samples: Vec<Sample>,
    most: usize,
    ticks_a_second: u32,
    /// When the next sample is decoded.
    ticks: u64,
}

impl List {
    fn of_table(trak: Atom, most: usize) -> Option<Self> {
        let table = trak.find(SAMPLE_TABLE)?;
        table
            .find(&[b"stsd"])?
            .field::<u32>(4)
            .filter(|&descriptions| descriptions == 1)?;
        let mut list = Self {
            samples: Vec::new(),
            most,
            ticks_a_second: trak.find(&[b"mdia"])?.get::<Mdhd>()?.timescale,
            ticks: 0,
        };
        let sizes: Box<dyn Iterator<Item = u32>> = match table.get::<Stsz>()?.samples {
            StszSamples::Identical { count, size } => Box::new(repeat_n(size, count as usize)),
            StszSamples::Different { sizes } => {
                list.samples.reserve(sizes.len().min(most));
                Box::new(sizes.into_iter())
            }
        };
        let (stts, ctts) = (
            table.get::<Stts>()?,
            table.get::<Ctts>().unwrap_or_default(),
        );
        let mut durations = (stts.entries.iter())
            .flat_map(|run| repeat_n(run.sample_delta, run.sample_count as usize));
        let mut delays = (ctts.entries.iter())
            .flat_map(|run| repeat_n(run.sample_offset, run.sample_count as usize));
        let sync = table.get::<Stss>().filter(|list| !list.entries.is_empty());

        let (mut chunks, mut offset, mut left_in_chunk) = (chunks(table)?.into_iter(), 0, 0);
        for size in sizes.take(most + 1) {
            while left_in_chunk == 0 {
                (offset, left_in_chunk) = chunks.next()?;
            }
            let (duration, delay) = (durations.next().unwrap_or(0), delays.next().unwrap_or(0));
            list.add(offset, size, duration, delay, sync.is_none());
            (offset, left_in_chunk) = (offset.saturating_add(size.into()), left_in_chunk - 1);
        }
        for number in sync.unwrap_or_default().entries {
            if let Some(sample) = list.samples.get_mut((number as usize).wrapping_sub(1)) {
                sample.is_sync = true;
            }
        }
        Some(list)
    }

    fn add(&mut self, offset: u64, size: u32, duration: u32, delay: i64, is_sync: bool) {
        // Many writers put negative delays in the version of the table that has none.
        let shown = self
            .ticks
            .cast_signed()
            .saturating_add((delay as i32).into());
        self.samples.push(Sample {
            offset,
            size,
            time: shown.signum() * time(shown.unsigned_abs(), self.ticks_a_second),
            duration: time(duration.into(), self.ticks_a_second),
            is_sync,
        });
        self.ticks = self.ticks.saturating_add(duration.into());
    }

    /// `start` is where the fragment's header is in the file.
    fn add_fragment(&mut self, moof: Atom, start: u64, id: u64, defaults: &[Trex]) -> Option<()> {
        // Unless it says otherwise, a track's data follows that of the one before.
        let mut offset = start;
        for traf in moof.children().filter(|atom| &atom.name == b"traf") {
            let header: Tfhd = traf.get()?;
            let usual = defaults
                .iter()
                .find(|trex| trex.track_id == header.track_id)?;
            let is_wanted = u64::from(header.track_id) == id;
            if let Some(tfdt) = traf.get::<Tfdt>().filter(|_| is_wanted) {
                self.ticks = tfdt.base_media_decode_time;
            }
            let base = header
                .base_data_offset
                .unwrap_or(if header.default_base_is_moof {
                    start
                } else {
                    offset
                });
            offset = base;
            for run in traf.children().filter(|atom| &atom.name == b"trun") {
                let run = run
                    .decode::<Trun>()
                    .filter(|run| self.samples.len() + run.samples.len() <= self.most)?;
                offset = run.data_offset.map_or(offset, |from_base| {
                    base.saturating_add_signed(from_base.into())
                });
                for entry in &run.samples {
                    let size = entry
                        .size
                        .or(header.default_sample_size)
                        .unwrap_or(usual.default_sample_size);
                    let duration = entry
                        .duration
                        .or(header.default_sample_duration)
                        .unwrap_or(usual.default_sample_duration);
                    let flags = entry
                        .flags
                        .or(header.default_sample_flags)
                        .unwrap_or(usual.default_sample_flags);
                    if is_wanted {
                        self.add(
                            offset,
                            size,
                            duration,
                            entry.cts.unwrap_or(0),
                            flags & NOT_SYNC == 0,
                        );
                    }
                    offset = offset.saturating_add(size.into());
                }
            }
        }
        Some(())
    }
}

/// Where each chunk starts, and how many samples it has.
fn chunks(table: Atom) -> Option<Vec<(u64, u32)>> {
    let offsets = match table.get::<Stco>() {
        Some(short) => short.entries.into_iter().map(u64::from).collect(),
        None => table.get::<Co64>()?.entries,
    };
    let (mut runs, mut count) = (table.get::<Stsc>()?.entries.into_iter().peekable(), 0);
    let with_count = |(number, offset)| {
        while let Some(run) = runs.next_if(|run| run.first_chunk <= number) {
            count = run.samples_per_chunk;
        }
        (offset, count)
    };
    Some((1..).zip(offsets).map(with_count).collect())
}
