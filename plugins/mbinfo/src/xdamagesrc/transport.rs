//! Fetches rectangles of the screen: through shared memory, or from a server elsewhere by socket.

use std::fs::File;

use gst_hw_meta::mb_info::Rect;
use memmap2::MmapMut;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{AddressFamily, getsockname};
use x11rb::connection::{Connection, RequestConnection};
use x11rb::errors::ReplyError;
use x11rb::protocol::shm::{self, ConnectionExt as _};
use x11rb::protocol::xproto::{ConnectionExt as _, ImageFormat};

use super::display::Display;
use super::{CAT, Error, PIXEL};

pub struct Transport {
    memory: MmapMut,
    /// The server's name for the memory, if it could map it.
    segment: Option<shm::Seg>,
}

pub fn bytes(rectangle: &Rect) -> usize {
    rectangle.width as usize * rectangle.height as usize * PIXEL
}

impl Transport {
    /// Makes room for all of `region`.
    pub fn new(display: &Display, region: Rect) -> Result<Self, Error> {
        let file = memfd_create("xdamagesrc", MemfdFlags::CLOEXEC).map_err(std::io::Error::from)?;
        let file = File::from(file);
        file.set_len(bytes(&region) as u64)?;
        // SAFETY: only the server shares the file, and it writes only while `fetch` waits for it.
        let memory = unsafe { MmapMut::map_mut(&file) }?;
        let segment = share(display, file)?;
        if segment.is_none() {
            gst::info!(CAT, "The server shares no memory, so pixels go by socket");
        }
        Ok(Self { memory, segment })
    }

    pub fn release(self, display: &Display) -> Result<(), Error> {
        if let Some(segment) = self.segment {
            display.connection.shm_detach(segment)?;
        }
        Ok(())
    }

    /// The pixels of each rectangle, one after another. No two may overlap.
    pub fn fetch(&mut self, display: &Display, rectangles: &[Rect]) -> Result<&mut [u8], Error> {
        let connection = &display.connection;
        // All the requests go out before the first reply is awaited.
        let (mut shared, mut sent, mut end) = (Vec::new(), Vec::new(), 0);
        for rectangle in rectangles {
            let (x, y) = (rectangle.x as i16, rectangle.y as i16);
            let (width, height) = (rectangle.width as u16, rectangle.height as u16);
            let (root, format, all_planes) = (display.root, ImageFormat::Z_PIXMAP, u32::MAX);
            let start = end;
            end += bytes(rectangle);
            if let Some(segment) = self.segment {
                let (format, offset) = (format.into(), start as u32);
                shared.push(connection.shm_get_image(
                    root, x, y, width, height, all_planes, format, segment, offset,
                )?);
            } else {
                let request =
                    connection.get_image(format, root, x, y, width, height, all_planes)?;
                sent.push((start..end, request));
            }
        }
        for request in shared {
            request.reply()?;
        }
        for (place, request) in sent {
            let image = request.reply()?.data;
            if image.len() != place.len() {
                return Err(Error::Refused("an image came in another size".into()));
            }
            self.memory[place].copy_from_slice(&image);
        }
        Ok(&mut self.memory[..end])
    }
}

/// Hands `file` to the server, if it is on this machine and can take it.
fn share(display: &Display, file: File) -> Result<Option<shm::Seg>, Error> {
    let connection = &display.connection;
    let address = getsockname(connection.stream()).map_err(std::io::Error::from)?;
    let extension = connection.extension_information(shm::X11_EXTENSION_NAME)?;
    if address.address_family() != AddressFamily::UNIX || extension.is_none() {
        return Ok(None);
    }
    let segment = connection.generate_id()?;
    match connection.shm_attach_fd(segment, file, false)?.check() {
        Ok(()) => Ok(Some(segment)),
        Err(ReplyError::X11Error(_)) => Ok(None),
        Err(lost) => Err(lost.into()),
    }
}
