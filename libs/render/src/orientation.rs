//! The eight ways to turn and mirror a picture.

use gst_hw_device::memory::Rect;
use gst_video::VideoOrientationMethod;

/// First rows may become columns, and then either axis of the result may be reversed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    pub transposed: bool,
    /// Across and down.
    pub reversed: [bool; 2],
}

impl Orientation {
    /// `auto` and `custom` leave the picture as it is.
    pub fn of(method: VideoOrientationMethod) -> Self {
        use VideoOrientationMethod as Method;
        let (transposed, reversed) = match method {
            Method::Horiz => (false, [true, false]),
            Method::Vert => (false, [false, true]),
            Method::_180 => (false, [true, true]),
            Method::UlLr => (true, [false, false]),
            Method::_90r => (true, [true, false]),
            Method::_90l => (true, [false, true]),
            Method::UrLl => (true, [true, true]),
            _ => (false, [false, false]),
        };
        Self {
            transposed,
            reversed,
        }
    }

    /// A value for each axis, such as a size, after the turn or before it.
    pub fn axes<T>(self, [across, down]: [T; 2]) -> [T; 2] {
        match self.transposed {
            true => [down, across],
            false => [across, down],
        }
    }

    /// Where `part` of a picture of this `size` ends up.
    pub fn apply(self, part: Rect, size: [u32; 2]) -> Rect {
        let mut start = self.axes([part.x, part.y]);
        let (length, size) = (self.axes([part.width, part.height]), self.axes(size));
        for axis in 0..2 {
            if self.reversed[axis] {
                start[axis] = size[axis] - start[axis] - length[axis];
            }
        }
        Rect {
            x: start[0],
            y: start[1],
            width: length[0],
            height: length[1],
        }
    }

    /// The orientation that undoes this one.
    pub fn inverse(self) -> Self {
        Self {
            reversed: self.axes(self.reversed),
            ..self
        }
    }
}
