//! An X desktop of its own under Xvfb, and a user who draws, types and points on it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use x11rb::connection::Connection;
use x11rb::protocol::randr::ConnectionExt as _;
use x11rb::protocol::xproto::{self, ConnectionExt as _, ImageFormat};
use x11rb::protocol::xtest::ConnectionExt as _;
use x11rb::rust_connection::RustConnection;
use x11rb::{CURRENT_TIME, NONE};

/// A child process that ends with its owner.
pub struct Program(pub Child);

impl Program {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.spawn();
        Ok(Self(
            child.with_context(|| format!("cannot start {command:?}"))?,
        ))
    }

    /// Reads the first line that the program prints, from the pipe that it was given.
    pub fn first_line(&mut self) -> Result<String> {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        ensure!(!line.is_empty(), "the program ended at once");
        Ok(line.trim().into())
    }

    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: the child is waited for only on drop, so the number is still its own.
        unsafe { libc::kill(self.0.id() as libc::pid_t, signal) };
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SIGTERM lets Xvfb remove its socket.
        self.signal(libc::SIGTERM);
        self.signal(libc::SIGCONT);
        let _ = self.0.wait();
    }
}

/// The left, top, width and height of a rectangle.
pub type Rectangle = (i16, i16, u16, u16);

pub struct Desktop {
    /// The display's name, such as `:1`.
    pub name: String,
    connection: RustConnection,
    root: xproto::Window,
    pub server: Program,
}

impl Desktop {
    pub fn start(width: usize, height: usize) -> Result<Self> {
        Self::with_options(&["-screen", "0", &format!("{width}x{height}x24")])
    }

    pub fn with_options(options: &[&str]) -> Result<Self> {
        let mut server = Program::start(
            Command::new("Xvfb")
                .args(["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-s", "0"])
                .args(options)
                .stdout(Stdio::piped())
                .stderr(Stdio::null()),
        )?;
        let name = format!(":{}", server.first_line()?);
        let (connection, screen) = RustConnection::connect(Some(&name))?;
        Ok(Self {
            name,
            root: connection.setup().roots[screen].root,
            connection,
            server,
        })
    }

    /// A command whose windows open here.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("DISPLAY", &self.name);
        command
    }

    /// Paints a rectangle in a colour given as `0xRRGGBB`.
    pub fn fill(&self, (x, y, width, height): Rectangle, colour: u32) -> Result<()> {
        let connection = &self.connection;
        let options = xproto::CreateGCAux::new().foreground(colour);
        let pen = xproto::GcontextWrapper::create_gc(connection, self.root, &options)?;
        let rectangle = xproto::Rectangle {
            x,
            y,
            width,
            height,
        };
        Ok(connection
            .poly_fill_rectangle(self.root, pen.gcontext(), &[rectangle])?
            .check()?)
    }

    /// The whole screen in BGRx, without the pointer.
    pub fn pixels(&self) -> Result<Vec<u8>> {
        let size = self.connection.get_geometry(self.root)?.reply()?;
        let (format, width, height) = (ImageFormat::Z_PIXMAP, size.width, size.height);
        let image = self
            .connection
            .get_image(format, self.root, 0, 0, width, height, u32::MAX)?;
        Ok(image.reply()?.data)
    }

    pub fn move_pointer(&self, x: i16, y: i16) -> Result<()> {
        Ok(self
            .connection
            .warp_pointer(NONE, self.root, 0, 0, 0, 0, x, y)?
            .check()?)
    }

    /// Makes the pointer a red square, with its hot spot at this offset from its left and top.
    pub fn shape_pointer(&self, side: u16, hot_spot: u16) -> Result<()> {
        let connection = &self.connection;
        let mask = xproto::PixmapWrapper::create_pixmap(connection, 1, self.root, side, side)?;
        let (mask, options) = (mask.pixmap(), xproto::CreateGCAux::new().foreground(1));
        let pen = xproto::GcontextWrapper::create_gc(connection, mask, &options)?;
        let square = xproto::Rectangle {
            x: 0,
            y: 0,
            width: side,
            height: side,
        };
        connection.poly_fill_rectangle(mask, pen.gcontext(), &[square])?;
        let cursor = connection.generate_id()?;
        connection.create_cursor(
            cursor,
            mask,
            mask,
            u16::MAX,
            0,
            0,
            0,
            0,
            0,
            hot_spot,
            hot_spot,
        )?;
        let change = xproto::ChangeWindowAttributesAux::new().cursor(cursor);
        Ok(connection
            .change_window_attributes(self.root, &change)?
            .check()?)
    }

    /// Presses a key that needs no modifier. It goes to the window under the pointer.
    pub fn press(&self, key: char) -> Result<()> {
        let (connection, setup) = (&self.connection, self.connection.setup());
        let keys = setup.max_keycode - setup.min_keycode + 1;
        let mapping = connection
            .get_keyboard_mapping(setup.min_keycode, keys)?
            .reply()?;
        let mut symbols = mapping
            .keysyms
            .iter()
            .step_by(mapping.keysyms_per_keycode.into());
        let index = symbols.position(|&symbol| symbol == u32::from(key));
        let code = setup.min_keycode + index.context("no such key")? as u8;
        for event in [xproto::KEY_PRESS_EVENT, xproto::KEY_RELEASE_EVENT] {
            connection
                .xtest_fake_input(event, code, CURRENT_TIME, NONE, 0, 0, 0)?
                .check()?;
        }
        Ok(())
    }

    /// Changes the resolution, to no more than the one that the desktop started with.
    pub fn resize(&self, width: u16, height: u16) -> Result<()> {
        let connection = &self.connection;
        // A screen cannot be smaller than a monitor that is on.
        for monitor in connection
            .randr_get_screen_resources(self.root)?
            .reply()?
            .crtcs
        {
            let (now, upright) = (CURRENT_TIME, x11rb::protocol::randr::Rotation::ROTATE0);
            connection
                .randr_set_crtc_config(monitor, now, now, 0, 0, NONE, upright, &[])?
                .reply()?;
        }
        Ok(connection
            .randr_set_screen_size(self.root, width, height, 300, 200)?
            .check()?)
    }
}
