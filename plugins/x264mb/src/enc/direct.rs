//! Gives x264 every frame, with hints if it takes them.

use std::collections::HashMap;

use gst_hw_meta::mb_info::{BlockMap, Grid};
use gst_video::VideoFormat;

use super::Error;
use super::coder::{Coded, Coder, Origin, Request};
use super::hints::{self, Hints};
use crate::h264::Headers;
use crate::x264::{self, Encoder, FrameType, Params};

pub struct Direct {
    encoder: Encoder,
    hints: Option<Hints>,
    /// The slot's number and the hints of each picture inside x264.
    inside: HashMap<usize, (u32, Option<BlockMap>)>,
    next_id: usize,
    last_keyframe_id: usize,
}

impl Direct {
    /// There are hints if there is a `grid`.
    pub fn open(
        mut params: Params,
        format: VideoFormat,
        grid: Option<Grid>,
    ) -> Result<Self, Error> {
        params.analyse.b_mb_info = grid.is_some().into();
        params.analyse.b_mb_info_update = grid.is_some().into();
        Ok(Self {
            encoder: Encoder::open(params, format)?,
            hints: grid.map(Hints::new),
            inside: HashMap::new(),
            next_id: 0,
            last_keyframe_id: 0,
        })
    }

    fn complete(&mut self, output: x264::Output) -> Coded {
        let inside = self.inside.remove(&output.id);
        let (number, hinted) = inside.expect("x264 returns what it was given");
        if output.is_keyframe && output.id > self.last_keyframe_id {
            self.last_keyframe_id = output.id;
            self.hints.iter_mut().for_each(Hints::note_keyframe);
        }
        Coded {
            number,
            data: output.data,
            origin: Origin::X264,
            is_keyframe: output.is_keyframe,
            feedback: hinted.map(|hinted| hints::feedback(hinted, output.skipped.as_deref())),
        }
    }
}

impl Coder for Direct {
    fn headers(&mut self) -> Result<Headers, Error> {
        Ok(self.encoder.headers()?)
    }

    fn delay(&self) -> u32 {
        self.encoder.max_delay()
    }

    fn reordering(&self) -> u64 {
        self.encoder.reordering()
    }

    fn is_keyframe_due(&self) -> bool {
        let params = self.encoder.params();
        params.b_intra_refresh == 0
            && self.next_id - self.last_keyframe_id >= params.i_keyint_max as usize
    }

    fn change_rates(&mut self, params: &Params) -> Result<(), Error> {
        let rc = &params.rc;
        let (target, highest) = (rc.i_bitrate, rc.i_vbv_max_bitrate);
        Ok(self
            .encoder
            .change_rates(target, highest, rc.i_vbv_buffer_size)?)
    }

    fn encode(&mut self, request: Request) -> Result<Option<Coded>, Error> {
        let id = self.next_id;
        // With frame threads, the next frame has begun by the time that a keyframe comes out.
        if request.force_keyframe || self.is_keyframe_due() {
            self.last_keyframe_id = id;
            self.hints.iter_mut().for_each(Hints::expect_keyframe);
        }
        self.next_id += 1;
        let hinted = self.hints.as_mut().map(|hints| {
            hints.note(request.unchanged);
            hints.next()
        });
        let frame_type = match request.force_keyframe {
            true if self.encoder.params().b_intra_refresh != 0 => FrameType::IntraRefresh,
            true => FrameType::Idr,
            false => FrameType::Any,
        };
        let output = self.encoder.encode(x264::Input {
            picture: request.picture,
            id,
            pts: request.slot.pts,
            frame_type,
            quantizer: None,
            field_order: request.field_order,
            hints: hinted.as_ref(),
        })?;
        self.inside.insert(id, (request.slot.number, hinted));
        Ok(output.map(|output| self.complete(output)))
    }

    fn drain(&mut self) -> Result<Vec<Coded>, Error> {
        let outputs = self.encoder.drain()?.into_iter();
        Ok(outputs.map(|output| self.complete(output)).collect())
    }
}
