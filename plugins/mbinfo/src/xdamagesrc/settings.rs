//! The element's properties, which have the names of `ximagesrc`'s.

use gst::prelude::*;
use gst_hw_meta::mb_info::Rect;

use super::Error;

#[derive(Clone)]
pub struct Settings {
    pub display_name: Option<String>,
    pub show_pointer: bool,
    /// The values of [`EDGES`].
    edges: [u32; 4],
}

const EDGES: [(&str, &str); 4] = [
    ("startx", "The first column to capture"),
    ("starty", "The first row to capture"),
    ("endx", "The last column to capture; 0 for the screen's"),
    ("endy", "The last row to capture; 0 for the screen's"),
];

impl Default for Settings {
    fn default() -> Self {
        Self {
            display_name: None,
            show_pointer: true,
            edges: [0; 4],
        }
    }
}

impl Settings {
    pub fn specs() -> Vec<glib::ParamSpec> {
        let mut specs = vec![
            glib::ParamSpecString::builder("display-name")
                .blurb("The X display, such as :0. By default it is the one that DISPLAY names")
                .mutable_ready()
                .build(),
            glib::ParamSpecBoolean::builder("show-pointer")
                .blurb("Draw the pointer")
                .default_value(true)
                .mutable_playing()
                .build(),
        ];
        specs.extend(EDGES.map(|(name, blurb)| {
            let builder = glib::ParamSpecUInt::builder(name).maximum(u16::MAX.into());
            builder.blurb(blurb).mutable_playing().build()
        }));
        specs
    }

    pub fn set(&mut self, name: &str, value: &glib::Value) {
        const CHECKED: &str = "GObject checked the type";
        match name {
            "display-name" => self.display_name = value.get().expect(CHECKED),
            "show-pointer" => self.show_pointer = value.get().expect(CHECKED),
            name => self.edges[edge(name)] = value.get().expect(CHECKED),
        }
    }

    pub fn get(&self, name: &str) -> glib::Value {
        match name {
            "display-name" => self.display_name.to_value(),
            "show-pointer" => self.show_pointer.to_value(),
            name => self.edges[edge(name)].to_value(),
        }
    }

    /// The part of a screen of this size that is to be captured.
    pub fn region(&self, (width, height): (u16, u16)) -> Result<Rect, Error> {
        let [x, y, last_x, last_y] = self.edges.map(|edge| edge as i32);
        let end = |last: i32, size: u16| match last {
            0 => size.into(),
            _ => i32::min(last + 1, size.into()),
        };
        let region = Rect {
            x,
            y,
            width: end(last_x, width) - x,
            height: end(last_y, height) - y,
        };
        match region.width > 0 && region.height > 0 {
            true => Ok(region),
            false => Err(Error::Region(width, height)),
        }
    }
}

fn edge(name: &str) -> usize {
    let index = EDGES.iter().position(|(edge, _)| *edge == name);
    index.expect("the property exists")
}
