//! JPEG images.

use super::{Malformed, Role, Syntax, Unit};

const SEQUENTIAL: [u8; 2] = [0xc0, 0xc1];
const HUFFMAN_TABLES: u8 = 0xc4;
const START_OF_SCAN: u8 = 0xda;
const QUANTISATION_TABLES: u8 = 0xdb;

pub struct Jpeg;

impl Syntax for Jpeg {
    fn read(&mut self, data: &[u8]) -> Result<Unit, Malformed> {
        let markers = markers(data).ok_or(Malformed("the image header is damaged"))?;
        let other_coding = |marker: &u8| {
            marker >> 4 == 0xc && !SEQUENTIAL.contains(marker) && *marker != HUFFMAN_TABLES
        };
        if markers.iter().any(other_coding) {
            return Err(Malformed(
                "the image is progressive or arithmetically coded",
            ));
        }
        // An image with no tables of its own uses those of the one before.
        let complete = markers.contains(&QUANTISATION_TABLES);
        Ok(Unit {
            data: data.to_vec(),
            role: if complete {
                Role::ClosedGop
            } else {
                Role::Trailing
            },
            ..Unit::default()
        })
    }
}

/// The markers of the segments before the first scan.
fn markers(data: &[u8]) -> Option<Vec<u8>> {
    let mut data = data.strip_prefix(&[0xff, 0xd8])?;
    let mut found = Vec::new();
    loop {
        data = match *data {
            [0xff, START_OF_SCAN, ..] => return Some(found),
            [0xff, marker @ 0xc0..=0xfe, high, low, ..] => {
                found.push(marker);
                data.get(2 + usize::from(u16::from_be_bytes([high, low]))..)?
            }
            // Cameras pad between segments.
            _ => data.get(1..)?,
        };
    }
}
