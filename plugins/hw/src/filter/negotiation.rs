//! Which caps, and which kind of memory, a filter gives.

use std::sync::atomic::Ordering::Relaxed;

use gst::prelude::*;
use gst::subclass::prelude::*;
use gst_base::prelude::*;

use super::imp::Filter;
use super::running::Running;
use super::state::Negotiated;
use gst_hw_device::error::Result;
use gst_hw_device::transfer::{Copying, MemoryKind, Output, caps};
use gst_hw_device::{Api, gstcuda};

impl Filter {
    /// What the other pad can have when the pad of `direction` has `caps`.
    pub(super) fn other_caps(&self, direction: gst::PadDirection, caps: &gst::Caps) -> gst::Caps {
        let stage = self.stage();
        if direction == gst::PadDirection::Sink {
            caps::with_memory(
                &stage.convert_caps(direction, self.plain_input(caps)),
                &self.outputs(),
            )
        } else {
            let mut plain =
                stage.convert_caps(direction, caps::without_memory(caps, &self.outputs()));
            if self.crop_size.lock().is_some() {
                plain
                    .make_mut()
                    .iter_mut()
                    .for_each(|s| s.remove_fields(["width", "height"]));
            }
            caps::with_memory(&plain, &MemoryKind::INPUTS)
        }
    }

    /// The fixed caps to give for `input`, unless no candidate is in memory that we give.
    pub(super) fn best_output(
        &self,
        input: &gst::Caps,
        candidates: &gst::Caps,
    ) -> Option<gst::Caps> {
        let best_in = |kind| {
            let plain = caps::without_memory(candidates, &[kind]);
            let fixed = self.stage().fixate(&self.plain_input(input), plain);
            caps::fixed_in(&fixed, kind, candidates)
        };
        let mut offered = self.outputs();
        offered.retain(|kind| !caps::without_memory(candidates, &[*kind]).is_empty());
        if offered.ends_with(&MemoryKind::OF_HOST) {
            let passes_through = best_in(MemoryKind::System) == *input;
            if passes_through || !self.gains_by_dma_bufs(input) {
                offered.retain(|&kind| kind != MemoryKind::DmaBuf);
            }
        }
        let downstream = self.obj().src_pad().peer_query_caps(None);
        MemoryKind::choose(&offered, &downstream).map(best_in)
    }

    /// Negotiates again if that is needed before `buffer`. Says whether the caps suit it.
    pub(super) fn negotiate_for(&self, running: &Running, buffer: &gst::Buffer) -> bool {
        self.follow_crop_size(running, buffer) && self.reconsider_dma_bufs(running)
    }

    fn outputs(&self) -> Vec<MemoryKind> {
        let Some(running) = self.running() else {
            return self.stage().outputs(&Api::ALL);
        };
        let mut kinds = self
            .stage()
            .outputs(&running.binding.apis().unwrap_or_default());
        kinds.retain(|kind| *kind != MemoryKind::UpstreamCuda || gstcuda::is_installed());
        kinds
    }

    /// The input as the stage sees it.
    fn plain_input(&self, caps: &gst::Caps) -> gst::Caps {
        let mut plain = caps::without_memory(caps, &MemoryKind::INPUTS);
        if let Some((width, height)) = *self.crop_size.lock() {
            plain.make_mut().set("width", width as i32);
            plain.make_mut().set("height", height as i32);
        }
        plain
    }

    pub(super) fn configure(
        &self,
        running: &Running,
        input: &gst::Caps,
        output_caps: &gst::Caps,
    ) -> Result<()> {
        running.outlet.drain();
        let (info, output) = (caps::video_info(input)?, Output::new(output_caps)?);
        let plain_output = caps::without_memory(output_caps, &[output.kind()]);
        let keeps_pixels = self
            .stage()
            .configure(&self.plain_input(input), &plain_output)?;
        // Equal caps do not say that a frame of ours is on the right device.
        let is_ours = matches!(output.kind(), MemoryKind::Device(_));
        self.obj()
            .set_passthrough(keeps_pixels && input == output_caps && !is_ours);

        // Opening the devices now lets upstream allocate frames that suit them.
        let computing = self.stage().computes_in().filter(|_| !keeps_pixels);
        let computing = computing
            .map(|api| running.binding.device(api, None))
            .transpose()?;
        let first_device = computing.or(output.device(&running.binding, None)?);

        gst::info!(
            self.stage().category(),
            imp = self,
            "from {input} to {output_caps} on {first_device:?}"
        );
        if let Some(device) = &first_device {
            self.stats.lock().set_device(device);
        }
        running.state.lock().negotiated = Some(Negotiated {
            input: info,
            output,
            first_device,
        });
        Ok(())
    }

    /// Whether to give DMA-BUFs to a downstream that takes system memory too. A device that cannot
    /// write into them downloads faster into memory of its own.
    fn gains_by_dma_bufs(&self, input: &gst::Caps) -> bool {
        let (stage, Some(running)) = (self.stage(), self.running()) else {
            return false;
        };
        if self.regrets_dma_bufs.load(Relaxed) || stage.policy().copying == Copying::Always {
            return false;
        }
        let api = match (stage.computes_in(), MemoryKind::of_caps(input)) {
            (Some(api), _) | (None, MemoryKind::Device(api)) => api,
            (None, kind) => return kind == MemoryKind::DmaBuf,
        };
        (running.binding.device(api, None)).is_ok_and(|device| device.reaches_dma_bufs())
    }

    /// Negotiates again if the allocation query has shown that DMA-BUFs were the wrong choice.
    fn reconsider_dma_bufs(&self, running: &Running) -> bool {
        let regrets = running.with_output(|output| output.regrets_dma_bufs()) == Some(true);
        if !regrets || self.regrets_dma_bufs.swap(true, Relaxed) {
            return true;
        }
        self.obj().reconfigure_src();
        self.obj().reconfigure()
    }

    /// Most producers put the crop's size in the caps. For the others, we must renegotiate
    /// wherever the crop is applied.
    fn follow_crop_size(&self, running: &Running, buffer: &gst::Buffer) -> bool {
        let size = running.state.lock().unannounced_crop(self.stage(), buffer);
        if std::mem::replace(&mut *self.crop_size.lock(), size) == size {
            return true;
        }
        self.drain();
        self.obj().reconfigure_src();
        self.obj().reconfigure()
    }
}
