//! Finds atoms without decoding those around them.
//!
//! `mp4_atom::Moov` fails whole at one odd atom, has no place for `clap` or QuickTime's sound
//! descriptions, and cannot write again what it does not know. So it decodes only the leaves.

use std::io::SeekFrom;
use std::ops::Range;

use anyhow::Result;
use mp4_atom::{Decode, Encode, Header, ReadFrom};

use crate::{File, Patch};

pub type Name = [u8; 4];

#[derive(Clone, Copy)]
pub struct Atom<'a> {
    pub name: Name,
    pub body: &'a [u8],
    /// Where the body is in the file.
    pub offset: u64,
}

impl<'a> Atom<'a> {
    /// The same atom without the fields that come ahead of its children.
    pub fn skip(self, bytes: usize) -> Self {
        Self {
            name: self.name,
            body: self.body.get(bytes..).unwrap_or_default(),
            offset: self.offset + bytes as u64,
        }
    }

    pub fn children(self) -> impl Iterator<Item = Atom<'a>> {
        let mut rest = self.body;
        std::iter::from_fn(move || {
            let header = Header::decode(&mut rest).ok()?;
            let offset = self.offset + (self.body.len() - rest.len()) as u64;
            let body = rest.split_off(..header.size.unwrap_or(rest.len()))?;
            let name = header.kind.into();
            Some(Atom { name, body, offset })
        })
    }

    /// The first atom at this path.
    pub fn find(self, path: &[&Name]) -> Option<Self> {
        path.iter().try_fold(self, |parent, &name| {
            parent.children().find(|child| &child.name == name)
        })
    }

    pub fn decode<T: mp4_atom::Atom>(mut self) -> Option<T> {
        T::decode_body(&mut self.body).ok()
    }

    /// The first child of this type.
    pub fn get<T: mp4_atom::Atom>(self) -> Option<T> {
        self.find(&[T::KIND.as_ref()])?.decode()
    }

    pub fn renamed(self, name: &Name) -> Patch {
        let (offset, bytes) = (self.offset - 4, name.to_vec());
        Patch { offset, bytes }
    }

    /// The number or code at this offset in the body.
    pub fn field<T: Decode>(self, offset: usize) -> Option<T> {
        T::decode(&mut self.skip(offset).body).ok()
    }
}

/// The name and the body of each atom at the top of the file. The last may end after the file does.
pub fn top_level(file: &mut impl File) -> Result<Vec<(Name, Range<u64>)>> {
    let length = file.length()?;
    let mut atoms = Vec::new();
    let mut next = 0;
    while next < length {
        file.seek(SeekFrom::Start(next))?;
        let Ok(header) = Header::read_from(file) else {
            break;
        };
        let start = file.stream_position()?;
        next = match header.size {
            Some(size) => start.saturating_add(size as u64),
            None => length,
        };
        atoms.push((header.kind.into(), start..next));
    }
    Ok(atoms)
}

pub fn header(name: &Name, size: usize) -> Vec<u8> {
    let (kind, size) = (name.into(), Some(size));
    encode(&Header { kind, size })
}

pub fn wrap(name: &Name, body: &[u8]) -> Vec<u8> {
    [&header(name, body.len()), body].concat()
}

pub fn encode(atom: &impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    atom.encode(&mut bytes).expect("its fields are in range");
    bytes
}
