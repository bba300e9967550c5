//! The latest frames. A field becomes a frame once the two after it have come.

use std::array::from_fn;
use std::collections::VecDeque;

use gst_hw_device::Api;
use gst_hw_device::error::Result;
use gst_hw_device::memory::Residence;
use gst_hw_device::transfer::{Engine, Frame};
use gst_hw_render::{Deinterlacer, Field, Window};

use super::fields::{Cadence, Part};
use crate::filter::Stamped;

/// How many fields on each side go into a frame.
const REACH: usize = 2;

pub struct History {
    pub cadence: Cadence,
    frames: VecDeque<Frame>,
    /// Each with the index of its frame, in the order in which they came.
    parts: VecDeque<(usize, Part)>,
    deinterlacer: Option<Deinterlacer>,
}

impl History {
    pub fn new(cadence: Cadence) -> Self {
        Self {
            cadence,
            frames: VecDeque::new(),
            parts: VecDeque::new(),
            deinterlacer: None,
        }
    }

    pub fn clear(&mut self) {
        self.frames.clear();
        self.parts.clear();
    }

    /// Takes the next buffer, and gives the frames that are then due.
    pub fn push(
        &mut self,
        engine: &mut Engine,
        input: Stamped,
        is_reverse: bool,
    ) -> Result<Vec<Stamped>> {
        let Stamped { mut frame, header } = input;
        if self.cadence.has_single_fields() {
            frame = frame.cropped();
        }
        let size = |frame: &Frame| (frame.layout().width, frame.layout().height);
        let is_break = header.flags().contains(gst::BufferFlags::DISCONT)
            || self
                .frames
                .back()
                .is_some_and(|last| size(last) != size(&frame));
        let mut due = if is_break {
            self.drain(engine)?
        } else {
            Vec::new()
        };

        let own = self.cadence.parts(&header);
        let passed = own.is_none().then(|| Stamped {
            frame: frame.shared(),
            header,
        });
        // A progressive frame's rows serve as the fields that would have come next.
        let follows_top = self.parts.back().is_some_and(|(_, last)| !last.is_bottom);
        let stand_ins = [follows_top, !follows_top].map(|is_bottom| Part {
            is_bottom,
            header: None,
        });
        let mut parts = own.unwrap_or(stand_ins.into());
        if is_reverse && passed.is_none() {
            parts.reverse();
        }
        self.parts
            .extend(parts.into_iter().map(|part| (self.frames.len(), part)));
        self.frames.push_back(frame);

        due.extend(self.make_frames(engine, self.parts.len().saturating_sub(REACH))?);
        due.extend(passed);
        self.forget_old();
        Ok(due)
    }

    /// Gives all the frames that are left, and forgets the stream.
    pub fn drain(&mut self, engine: &mut Engine) -> Result<Vec<Stamped>> {
        let rest = self.make_frames(engine, self.parts.len());
        self.clear();
        rest
    }

    /// Starts making the frames of the first `count` fields, where that is still to do.
    fn make_frames(&mut self, engine: &mut Engine, count: usize) -> Result<Vec<Stamped>> {
        let headers: Vec<_> = (0..count)
            .filter_map(|n| Some((n, self.take_header(n)?)))
            .collect();
        if headers.is_empty() {
            return Ok(Vec::new());
        }
        let near = self.frames.back().and_then(Frame::holder);
        let deinterlacer = match self.deinterlacer.take() {
            Some(kept)
                if near.is_none_or(|near| {
                    near.family().identity() == kept.device().family().identity()
                }) =>
            {
                kept
            }
            _ => Deinterlacer::new(engine.binding().device(Api::OpenCl, near)?)?,
        };
        let deinterlacer = self.deinterlacer.insert(deinterlacer);
        for frame in &mut self.frames {
            *frame = deinterlacer.admit(engine, frame.clone())?;
        }

        let (is_alone, device) = (
            self.cadence.has_single_fields(),
            deinterlacer.device().clone(),
        );
        let mut results = Vec::new();
        let mut windows: Vec<Window> = Vec::new();
        for (n, header) in headers {
            windows.push(from_fn(|place| {
                let (frame, part) = self.parts.get((n + place).checked_sub(REACH)?)?;
                Some(Field {
                    frame: &self.frames[*frame],
                    is_bottom: part.is_bottom,
                    is_alone,
                })
            }));
            let (source, info) = (&self.frames[self.parts[n].0], &self.cadence.input);
            let frame = match is_alone {
                true => engine.allocate(&device, info.format(), info.width(), info.height())?,
                false => engine.allocate_like(source, Residence::Device(device.clone()))?,
            };
            results.push(Stamped { frame, header });
        }
        let targets = results.iter().map(|result| &result.frame);
        deinterlacer.fill(engine, &Vec::from_iter(windows.into_iter().zip(targets)))?;
        Ok(results)
    }

    /// The header of field `n`'s frame, unless it is not shown or has been.
    fn take_header(&mut self, n: usize) -> Option<gst::Buffer> {
        let mut header = self.parts[n].1.header.take()?;
        // Decoders misjudge how long a single field lasts, but its successor's time tells.
        let next = self
            .parts
            .iter()
            .find_map(|(_, part)| part.header.as_ref()?.pts());
        if self.cadence.has_single_fields()
            && let Some(until_next) = next
                .zip(header.pts())
                .and_then(|(next, own)| next.checked_sub(own))
        {
            header.make_mut().set_duration(until_next);
        }
        Some(header)
    }

    fn forget_old(&mut self) {
        while self.parts.len() > 2 * REACH {
            self.parts.pop_front();
        }
        let unused = self.parts.front().map_or(0, |(frame, _)| *frame);
        self.frames.drain(..unused);
        self.parts
            .iter_mut()
            .for_each(|(frame, _)| *frame -= unused);
    }
}
