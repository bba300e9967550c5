//! Tints blocks of a frame.

use gst_hw_meta::mb_info::BlockMap;
use gst_mbinfo_pixels::{FrameError, Layout};
use gst_video::VideoInfo;

const RED_RGB: [u8; 3] = [255, 0, 0];
const RED_YUV: [u8; 3] = [63, 102, 240];

/// Blends each block that `unchanged` does not flag halfway to red. Its grid has the frame's size.
pub fn tint_changed(
    buffer: &mut gst::BufferRef,
    info: &VideoInfo,
    unchanged: &BlockMap,
) -> Result<(), FrameError> {
    let layout = Layout::of(buffer, info)?;
    let mut bytes = buffer.map_writable().map_err(|_| FrameError::Map)?;
    let format = info.format_info();
    let red = if format.is_rgb() { RED_RGB } else { RED_YUV };

    for (component, target) in red
        .into_iter()
        .enumerate()
        .take(info.n_components() as usize)
    {
        let plane = &layout.planes[format.plane()[component] as usize];
        let samples = &mut bytes[plane.bytes.clone()][format.poffset()[component] as usize..];
        let step = format.pixel_stride()[component] as usize;
        let extra_bits = format.depth()[component] - 8;
        let shift = format.shift()[component];
        let column = |x: usize| format.scale_width(component as u8, x as u32) as usize;
        let row = |y: usize| format.scale_height(component as u8, y as u32) as usize;

        for area in unchanged.unflagged_areas() {
            for y in row(area.y.start)..row(area.y.end) {
                for x in column(area.x.start)..column(area.x.end) {
                    let sample = &mut samples[plane.rows.start(y) + x * step..];
                    if extra_bits == 0 {
                        sample[0] = sample[0].midpoint(target);
                    } else {
                        let value = u16::from_le_bytes([sample[0], sample[1]]) >> shift;
                        let value = value.midpoint(u16::from(target) << extra_bits) << shift;
                        sample[..2].copy_from_slice(&value.to_le_bytes());
                    }
                }
            }
        }
    }
    Ok(())
}
