//! The element's properties.

use gst::prelude::*;
use gst_hw_meta::MAX_DIMENSION;

const MAX_BATCH_SIZE: u32 = 65_535;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHwTensorFit")]
pub enum Fit {
    #[default]
    #[enum_value(name = "Fill the slot, whatever the picture's shape", nick = "stretch")]
    Stretch,
    #[enum_value(
        name = "Show all of the picture, between black borders",
        nick = "letterbox"
    )]
    Letterbox,
    #[enum_value(name = "Fill the slot with the middle of the picture", nick = "crop")]
    Crop,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHwTensorType")]
pub enum DataType {
    #[default]
    #[enum_value(name = "Bytes from 0 to 255", nick = "uint8")]
    Uint8,
    #[enum_value(name = "Floats of 16 bits", nick = "float16")]
    Float16,
    #[enum_value(name = "Floats of 32 bits", nick = "float32")]
    Float32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, glib::Enum)]
#[enum_type(name = "GstHwTensorLayout")]
pub enum Order {
    #[default]
    #[enum_value(name = "A plane for each channel", nick = "nchw")]
    Nchw,
    #[enum_value(name = "Each pixel's channels together", nick = "nhwc")]
    Nhwc,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub batch_size: u32,
    /// In nanoseconds.
    pub timeout: u64,
    /// Width and height. Zero leaves a side to the picture.
    pub size: [u32; 2],
    pub fit: Fit,
    pub data_type: DataType,
    pub order: Order,
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_size: 1,
            timeout: gst::ClockTime::from_mseconds(40).nseconds(),
            size: [0; 2],
            fit: Fit::default(),
            data_type: DataType::default(),
            order: Order::default(),
            mean: Vec::new(),
            std: Vec::new(),
        }
    }
}

impl Settings {
    pub fn properties() -> Vec<glib::ParamSpec> {
        let usual = Self::default();
        let side = |name, nick| {
            glib::ParamSpecUInt::builder(name)
                .nick(nick)
                .blurb("In pixels. Zero takes it from the first picture, and keeps its shape")
                .maximum(MAX_DIMENSION)
                .mutable_playing()
                .build()
        };
        let channels = |name, nick, blurb| {
            gst::ParamSpecArray::builder(name)
                .nick(nick)
                .blurb(blurb)
                .element_spec(&glib::ParamSpecDouble::builder("channel").build())
                .mutable_playing()
                .build()
        };
        vec![
            glib::ParamSpecUInt::builder("batch-size")
                .nick("Batch size")
                .blurb("The slots of each batch")
                .minimum(1)
                .maximum(MAX_BATCH_SIZE)
                .default_value(usual.batch_size)
                .mutable_playing()
                .build(),
            glib::ParamSpecUInt64::builder("timeout")
                .nick("Timeout")
                .blurb(
                    "How long a batch waits to be filled after its first frame, in nanoseconds. \
                     A single stream that is not live always fills its batches",
                )
                .default_value(usual.timeout)
                .mutable_playing()
                .build(),
            side("width", "Width"),
            side("height", "Height"),
            glib::ParamSpecEnum::builder::<Fit>("fit")
                .nick("Fit")
                .blurb("How a picture of another shape goes into its slot")
                .mutable_playing()
                .build(),
            glib::ParamSpecEnum::builder::<DataType>("dtype")
                .nick("Data type")
                .blurb("The type of the elements. Floats go from 0 to 1, before mean and std")
                .mutable_playing()
                .build(),
            glib::ParamSpecEnum::builder::<Order>("layout")
                .nick("Layout")
                .blurb("The order of the dimensions")
                .mutable_playing()
                .build(),
            channels(
                "mean",
                "Mean",
                "Subtracted from floats: one value, or those of red, green and blue",
            ),
            channels(
                "std",
                "Standard deviation",
                "Floats are then divided by it: one value, or three",
            ),
        ]
    }

    pub fn set(&mut self, name: &str, value: &glib::Value) {
        const CHECKED: &str = "GObject checks the type";
        let numbers = || {
            let array = value.get::<gst::ArrayRef>().expect(CHECKED);
            array
                .iter()
                .map(|number| number.get::<f64>().expect(CHECKED))
                .collect()
        };
        match name {
            "batch-size" => self.batch_size = value.get().expect(CHECKED),
            "timeout" => self.timeout = value.get().expect(CHECKED),
            "width" => self.size[0] = value.get().expect(CHECKED),
            "height" => self.size[1] = value.get().expect(CHECKED),
            "fit" => self.fit = value.get().expect(CHECKED),
            "dtype" => self.data_type = value.get().expect(CHECKED),
            "layout" => self.order = value.get().expect(CHECKED),
            "mean" => self.mean = numbers(),
            _ => self.std = numbers(),
        }
    }

    pub fn get(&self, name: &str) -> glib::Value {
        match name {
            "batch-size" => self.batch_size.to_value(),
            "timeout" => self.timeout.to_value(),
            "width" => self.size[0].to_value(),
            "height" => self.size[1].to_value(),
            "fit" => self.fit.to_value(),
            "dtype" => self.data_type.to_value(),
            "layout" => self.order.to_value(),
            "mean" => gst::Array::new(self.mean.clone()).to_value(),
            _ => gst::Array::new(self.std.clone()).to_value(),
        }
    }
}
