//! Inputs whose frames and sound say where they are from, and edits that FFmpeg cannot make.

use std::ops::Range;

use mkv_element::io::blocking_impl::{ReadFrom, WriteTo};
use mkv_element::prelude::{Element, Tracks, Video};

use crate::folder::{Folder, seconds};

pub const HEVC: &str = "-c:v libx265 -preset ultrafast -x265-params log-level=error";
pub const VP9: &str = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8";
pub const BT709: &str =
    "-vf scale=out_color_matrix=bt709 -colorspace bt709 -color_primaries bt709 -color_trc bt709";

/// An FFmpeg input of 25 frames a second, each of which shows its number in twelve bars.
pub fn numbered(seconds: u32) -> String {
    format!(
        "-f lavfi -i nullsrc=s=12x1:r=25:d={seconds},format=gray,geq='255*mod(floor(N/pow(2,X)),2)',\
         scale=96:64:flags=neighbor,setsar=1,format=yuv420p"
    )
}

/// An FFmpeg input that is silent until a tone starts.
pub fn beep(at: f64, seconds: u32, rate: u32) -> String {
    format!("-f lavfi -i aevalsrc='0.5*gte(t,{at})*sin(2*PI*900*t)':d={seconds}:s={rate}")
}

impl Folder {
    /// The number that each frame of a [`numbered`] video shows.
    pub fn numbers(&self, name: &str) -> Vec<usize> {
        let pixels = self.pixels(name, "scale=12:1:flags=area");
        let number = |frame: &[u8]| {
            (0..12)
                .map(|bit| usize::from(frame[3 * bit] > 128) << bit)
                .sum()
        };
        pixels.chunks(36).map(number).collect()
    }

    #[track_caller]
    pub fn assert_frames(&self, name: &str, numbers: impl Iterator<Item = usize>, case: &str) {
        assert_eq!(self.numbers(name), Vec::from_iter(numbers), "{case}");
    }

    /// The first sound track at 48 kHz, with its channels interleaved.
    pub fn samples(&self, name: &str, options: &str) -> Vec<f32> {
        let bytes = self.ffmpeg(&format!(
            "-i {name} -map a:0 {options} -ar 48000 -f f32le -"
        ));
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|&sample| f32::from_le_bytes(sample))
            .collect()
    }

    /// Checks that the tone of a [`beep`] starts this long after the first frame, at its own level.
    #[track_caller]
    pub fn assert_beep(&self, name: &str, expected: f64, case: &str) {
        let samples = self.samples(name, "-ac 1");
        let silence = samples.iter().position(|sample| sample.abs() > 0.25);
        let silence = silence.unwrap_or_else(|| panic!("{case} is silent"));
        let tone = &samples[silence + 2400..][..4800];
        let level = (tone.iter().map(|sample| sample * sample).sum::<f32>() / 2400.0).sqrt();
        assert!((level - 0.5).abs() < 0.05, "{case} has a level of {level}");

        let start = |kind| {
            let what = format!("-select_streams {kind}:0 -show_entries frame=pts_time");
            seconds(&self.probe(&what, name)["frames"][0]["pts_time"])
        };
        let found = start("a") + silence as f64 / 48e3 - start("v");
        assert!((found - expected).abs() < 0.002, "{case} beeps at {found}");
    }

    /// Changes the body of each atom at this path, in an MP4 whose index comes last.
    pub fn edit_atoms(&self, name: &str, path: &[&[u8; 4]], mut change: impl FnMut(&mut Vec<u8>)) {
        self.write(name, edit(&self.read(name), path, &mut change));
    }

    /// Gives each track an edit list of starts and lengths in seconds. The sound is at 48 kHz.
    pub fn set_edits(&self, name: &str, edits: &[(f64, f64)]) {
        let mut rates = [12_800.0, 48_000.0].into_iter();
        self.edit_atoms(name, &[b"moov", b"trak", b"edts", b"elst"], |list| {
            let (rate, lead_in) = (rates.next().unwrap(), word(&list[12..]));
            let entry = |&(start, length): &(f64, f64)| {
                [
                    (length * 1e3).round() as u32,
                    (start * rate).round() as u32 + lead_in,
                    1 << 16,
                ]
            };
            let words = [0, edits.len() as u32]
                .into_iter()
                .chain(edits.iter().flat_map(entry));
            *list = words.flat_map(u32::to_be_bytes).collect();
        });
    }

    /// Changes the first track of a Matroska file that was written with `-live 1`.
    pub fn edit_matroska(&self, name: &str, change: impl FnOnce(&mut Video)) {
        let (bytes, id) = (
            self.read(name),
            (Tracks::ID.as_encoded() as u32).to_be_bytes(),
        );
        let start = bytes.windows(4).rposition(|found| found == id).unwrap();
        let (mut head, mut rest) = (bytes[..start].to_vec(), &bytes[start..]);
        let mut tracks = Tracks::read_from(&mut rest).unwrap();
        tracks.crc32 = None;
        change(tracks.track_entry[0].video.as_mut().unwrap());
        tracks.write_to(&mut head).unwrap();
        self.write(name, [&head, rest].concat());
    }

    /// Zeros a stretch of the file, given in hundredths.
    pub fn damage(&self, name: &str, stretch: Range<usize>) {
        let mut bytes = self.read(name);
        let length = bytes.len();
        bytes[length * stretch.start / 100..length * stretch.end / 100].fill(0);
        self.write(name, bytes);
    }
}

fn word(bytes: &[u8]) -> u32 {
    u32::from_be_bytes(*bytes.first_chunk().unwrap())
}

pub fn atom(name: &[u8], body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 8).to_be_bytes(), name, body].concat()
}

fn edit(mut atoms: &[u8], path: &[&[u8; 4]], change: &mut impl FnMut(&mut Vec<u8>)) -> Vec<u8> {
    let mut edited = Vec::new();
    while !atoms.is_empty() {
        let whole = atoms.split_off(..word(atoms) as usize).unwrap();
        let (name, mut body) = (&whole[4..8], whole[8..].to_vec());
        match path {
            [last] if name == *last => change(&mut body),
            [first, rest @ ..] if name == *first => body = edit(&body, rest, change),
            _ => {}
        }
        edited.extend(atom(name, &body));
    }
    edited
}
