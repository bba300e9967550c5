//! The encoder's own copy of the current picture, kept up block by block.

use gst_hw_meta::mb_info::{Area, BlockMap, Grid};
use gst_mbinfo_pixels::{OwnedPicture, Picture, unchanged_blocks};
use gst_video::{VideoColorMatrix, VideoColorRange, VideoColorimetry, VideoFormat, VideoInfo};
use yuv::{
    BufferStoreMut, YuvConversionMode, YuvError, YuvPlanarImageMut, YuvRange, YuvStandardMatrix,
};

use super::format::Format;
use crate::h264::{Component, Frame};

pub struct Canvas {
    grid: Grid,
    info: VideoInfo,
    /// The picture as x264 takes it.
    coded: OwnedPicture,
    /// The picture as it came, where that is RGB.
    rgb: Option<OwnedPicture>,
    is_blank: bool,
}

impl Canvas {
    pub fn new(format: &Format, grid: Grid) -> Self {
        let picture =
            |info: &VideoInfo| OwnedPicture::new(info.format(), info.width(), info.height());
        Self {
            grid,
            info: format.coded.clone(),
            coded: picture(&format.coded),
            rgb: format.input.is_rgb().then(|| picture(&format.input)),
            is_blank: true,
        }
    }

    pub fn is_blank(&self) -> bool {
        self.is_blank
    }

    pub fn picture(&self) -> Picture<'_> {
        self.coded.picture()
    }

    /// The same picture, component by component.
    pub fn frame(&self) -> Frame<'_> {
        let planes = self.coded.picture().planes;
        let components = std::array::from_fn(|component| {
            let component = component as u8;
            let plane = planes[self.info.comp_plane(component) as usize];
            Component {
                data: &plane.data[self.info.comp_poffset(component) as usize..],
                stride: plane.rows.stride as usize,
                step: self.info.comp_pstride(component) as usize,
            }
        });
        Frame {
            format: self.info.format(),
            width: self.info.width() as usize,
            height: self.info.height() as usize,
            components,
        }
    }

    /// Flags the blocks in which `input` equals the current picture.
    pub fn unchanged_in(&self, input: &Picture) -> BlockMap {
        let current = self.rgb.as_ref().unwrap_or(&self.coded);
        unchanged_blocks(&current.picture(), input, self.grid, 0)
    }

    /// Takes from `input` the blocks that `unchanged` does not flag.
    pub fn update(&mut self, input: &Picture, unchanged: &BlockMap) -> Result<(), YuvError> {
        if let Some(rgb) = &mut self.rgb {
            rgb.update(input, unchanged);
            for area in unchanged.unflagged_areas() {
                convert(rgb, &mut self.coded, self.info.colorimetry(), &area)?;
            }
        } else {
            self.coded.update(input, unchanged);
        }
        self.coded
            .extend_edges(self.grid.width(), self.grid.height());
        self.is_blank = false;
        Ok(())
    }
}

/// The converter silently passes over a last row that is shorter than the stride, which is why it
/// reads our copy rather than the buffer.
fn convert(
    rgb: &OwnedPicture,
    yuv: &mut OwnedPicture,
    colorimetry: VideoColorimetry,
    area: &Area,
) -> Result<(), YuvError> {
    let is_bgr = matches!(rgb.format(), VideoFormat::Bgrx | VideoFormat::Bgra);
    let convert = match (is_bgr, yuv.format()) {
        (true, VideoFormat::Y444) => yuv::bgra_to_yuv444,
        (true, _) => yuv::bgra_to_yuv420,
        (false, VideoFormat::Y444) => yuv::rgba_to_yuv444,
        (false, _) => yuv::rgba_to_yuv420,
    };

    let range = match colorimetry.range() {
        VideoColorRange::Range0_255 => YuvRange::Full,
        _ => YuvRange::Limited,
    };
    let matrix = match colorimetry.matrix() {
        VideoColorMatrix::Bt601 => YuvStandardMatrix::Bt601,
        VideoColorMatrix::Bt2020 => YuvStandardMatrix::Bt2020,
        VideoColorMatrix::Smpte240m => YuvStandardMatrix::Smpte240,
        VideoColorMatrix::Fcc => YuvStandardMatrix::Fcc,
        _ => YuvStandardMatrix::Bt709,
    };

    let mut planes = yuv.area_mut(area);
    let [
        (y_plane, y_stride),
        (u_plane, u_stride),
        (v_plane, v_stride),
    ] = std::array::from_fn(|_| {
        let (data, stride) = planes.next().expect("the format has three planes");
        (BufferStoreMut::Borrowed(data), stride as u32)
    });
    let (width, height) = (area.x.len() as u32, area.y.len() as u32);
    let mut target = YuvPlanarImageMut {
        y_plane,
        y_stride,
        u_plane,
        u_stride,
        v_plane,
        v_stride,
        width,
        height,
    };
    let (source, stride) = rgb.area(area).next().expect("RGB has a plane");
    convert(
        &mut target,
        source,
        stride as u32,
        range,
        matrix,
        // The default mode doubles the error of rounding, which shows in a sharp picture.
        YuvConversionMode::Professional,
    )
}
