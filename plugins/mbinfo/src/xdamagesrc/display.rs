//! The connection to an X server, and what it reports about its screen.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use gst_hw_meta::mb_info::Rect;
use x11rb::NONE;
use x11rb::connection::{Connection, RequestConnection};
use x11rb::errors::ReplyError;
use x11rb::protocol::Event;
use x11rb::protocol::damage::{self, ConnectionExt as _, ReportLevel};
use x11rb::protocol::xfixes::{self, ConnectionExt as _, CursorNotifyMask};
use x11rb::protocol::xproto::{
    ChangeWindowAttributesAux, ConnectionExt as _, EventMask, ImageOrder, Screen, Setup, Window,
};
use x11rb::rust_connection::RustConnection;

use super::Error;
use super::pointer::{Pointer, Shape};

pub struct Display {
    pub connection: RustConnection,
    pub root: Window,
    /// The screen's width and height.
    pub size: (u16, u16),
    damage: damage::Damage,
    region: xfixes::Region,
    is_damaged: bool,
    shape: Shape,
    is_shape_stale: bool,
}

impl Display {
    pub fn open(name: Option<&str>) -> Result<Self, Error> {
        let (connection, screen) = RustConnection::connect(name)?;
        let screen = &connection.setup().roots[screen];
        if !is_bgrx(connection.setup(), screen) {
            return Err(Error::Depth(screen.root_depth));
        }
        for extension in [xfixes::X11_EXTENSION_NAME, damage::X11_EXTENSION_NAME] {
            if connection.extension_information(extension)?.is_none() {
                return Err(Error::Extension(extension));
            }
        }
        // An extension takes no other request until it has been told the client's version.
        connection.xfixes_query_version(2, 0)?.reply()?;
        connection.damage_query_version(1, 1)?.reply()?;

        let root = screen.root;
        let (damage, region) = (connection.generate_id()?, connection.generate_id()?);
        let resizes = ChangeWindowAttributesAux::new().event_mask(EventMask::STRUCTURE_NOTIFY);
        for request in [
            connection.change_window_attributes(root, &resizes)?,
            connection.damage_create(damage, root, ReportLevel::NON_EMPTY)?,
            connection.xfixes_create_region(region, &[])?,
            connection.xfixes_select_cursor_input(root, CursorNotifyMask::DISPLAY_CURSOR)?,
        ] {
            request.check()?;
        }
        let geometry = connection.get_geometry(root)?.reply()?;
        Ok(Self {
            connection,
            root,
            size: (geometry.width, geometry.height),
            damage,
            region,
            is_damaged: false,
            shape: Shape::default(),
            is_shape_stale: true,
        })
    }

    /// The connection's socket, which another thread may shut down to end a wait for the server.
    pub fn socket(&self) -> io::Result<UnixStream> {
        Ok(self
            .connection
            .stream()
            .as_fd()
            .try_clone_to_owned()?
            .into())
    }

    /// Takes in what the server has sent. Returns whether the screen was set up anew.
    pub fn read_events(&mut self) -> Result<bool, Error> {
        let mut was_configured = false;
        while let Some(event) = self.connection.poll_for_event()? {
            match event {
                Event::DamageNotify(_) => self.is_damaged = true,
                Event::XfixesCursorNotify(_) => self.is_shape_stale = true,
                Event::ConfigureNotify(event) => {
                    (self.size, was_configured) = ((event.width, event.height), true);
                }
                Event::Error(error) => return Err(ReplyError::from(error).into()),
                _ => {}
            }
        }
        Ok(was_configured)
    }

    /// What has been drawn on since the last call.
    pub fn take_damage(&mut self) -> Result<Vec<Rect>, Error> {
        if !std::mem::take(&mut self.is_damaged) {
            return Ok(Vec::new());
        }
        let connection = &self.connection;
        connection.damage_subtract(self.damage, NONE, self.region)?;
        let region = connection.xfixes_fetch_region(self.region)?.reply()?;
        let rectangles = region.rectangles.into_iter().map(|rectangle| Rect {
            x: rectangle.x.into(),
            y: rectangle.y.into(),
            width: rectangle.width.into(),
            height: rectangle.height.into(),
        });
        Ok(rectangles.collect())
    }

    /// Where the pointer is, if on this screen. No event tells of every move, so this asks.
    pub fn pointer_position(&self) -> Result<Option<(i32, i32)>, Error> {
        let pointer = self.connection.query_pointer(self.root)?.reply()?;
        let position = (pointer.root_x.into(), pointer.root_y.into());
        Ok(pointer.same_screen.then_some(position))
    }

    /// The pointer in its present shape, with its hot spot at `position`.
    pub fn pointer_at(&mut self, position: (i32, i32)) -> Result<Pointer, Error> {
        if std::mem::take(&mut self.is_shape_stale) {
            match self.connection.xfixes_get_cursor_image()?.reply() {
                Ok(image) => self.shape = image.into(),
                // The server withholds a shape whose owner has quit. The last one has to do.
                Err(ReplyError::X11Error(_)) => {}
                Err(lost) => return Err(lost.into()),
            }
        }
        Ok(Pointer::new(self.shape.clone(), position))
    }
}

fn is_bgrx(setup: &Setup, screen: &Screen) -> bool {
    let mut formats = setup.pixmap_formats.iter();
    let format = formats.find(|format| format.depth == screen.root_depth);
    let mut visuals = screen
        .allowed_depths
        .iter()
        .flat_map(|depth| &depth.visuals);
    let visual = visuals.find(|visual| visual.visual_id == screen.root_visual);
    setup.image_byte_order == ImageOrder::LSB_FIRST
        && format.is_some_and(|format| format.bits_per_pixel == 32)
        && visual.is_some_and(|visual| (visual.red_mask, visual.blue_mask) == (0xff_0000, 0xff))
}
