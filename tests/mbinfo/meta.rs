//! The metas, as applications in Rust and in C use them.

use gst::meta::CustomMeta;
use gst_hw_meta::mb_info::{BlockMap, Error, Grid, MbInfo};
use gst_hw_tests::Suite;

pub fn add(suite: &mut Suite) {
    suite.test(an_application_may_reuse_its_flags_at_once);
    suite.test(copies_of_a_buffer_share_the_flags);
    suite.test(damage_in_plain_fields_reads_as_flags);
    suite.test(fields_of_the_wrong_size_or_type_are_named);
    suite.test(the_c_example_gets_blocks_skipped);
}

/// Adds a meta field by field, as C does, for a picture of 48x32 unless `fields` say otherwise.
pub fn add_plain(buffer: &mut gst::BufferRef, frame: u64, fields: &[(&str, glib::SendValue)]) {
    let mut meta = CustomMeta::add(buffer, MbInfo::NAME).unwrap();
    let structure = meta.mut_structure();
    for (name, size) in [("width", 48u32), ("height", 32), ("block-size", 16)] {
        structure.set(name, size);
    }
    structure.set("frame", frame);
    structure.set_if_some("since", frame.checked_sub(1));
    for (name, value) in fields {
        structure.set_value(*name, value.clone());
    }
}

pub fn bytes(data: &[u8]) -> glib::SendValue {
    (&glib::Bytes::from(data)).into()
}

fn read_plain(fields: &[(&str, glib::SendValue)]) -> Result<Option<MbInfo>, Error> {
    let mut buffer = gst::Buffer::new();
    add_plain(buffer.make_mut(), 1, fields);
    MbInfo::from_buffer(&buffer)
}

fn buffer_with(flags: &[u8]) -> gst::Buffer {
    let unchanged = BlockMap::from_flags(Grid::macroblocks(48, 32).unwrap(), flags).unwrap();
    let mut buffer = gst::Buffer::with_size(1).unwrap();
    MbInfo {
        frame: 8,
        since: Some(7),
        unchanged,
    }
    .attach(buffer.make_mut());
    buffer
}

fn an_application_may_reuse_its_flags_at_once() {
    let mut flags = [1, 0, 1, 1, 0, 0];
    let buffer = buffer_with(&flags);
    flags.fill(9);
    let meta = MbInfo::from_buffer(&buffer).unwrap().unwrap();
    assert_eq!((meta.frame, meta.since), (8, Some(7)));
    assert_eq!(meta.unchanged.flags()[..], [1, 0, 1, 1, 0, 0]);
}

fn copies_of_a_buffer_share_the_flags() {
    let address = |buffer: &gst::Buffer| {
        MbInfo::from_buffer(buffer)
            .unwrap()
            .unwrap()
            .unchanged
            .flags()
            .as_ptr()
    };
    let buffer = buffer_with(&[1; 6]);
    assert_eq!(address(&buffer.copy()), address(&buffer));
    assert_eq!(address(&buffer.copy_deep().unwrap()), address(&buffer));
}

fn damage_in_plain_fields_reads_as_flags() {
    let damage = [17, 0, 20, 3, -9, 30, 10, 900]
        .map(i32::to_ne_bytes)
        .concat();
    let meta = read_plain(&[("damage", bytes(&damage))]).unwrap().unwrap();
    assert_eq!(meta.unchanged.flags()[..], [1, 0, 0, 0, 1, 1]);
    assert!(
        read_plain(&[("damage", bytes(&[]))])
            .unwrap()
            .unwrap()
            .unchanged
            .is_full()
    );
}

fn fields_of_the_wrong_size_or_type_are_named() {
    let error = |fields: &[_]| read_plain(fields).unwrap_err().to_string();
    assert!(error(&[]).contains("`unchanged`"));
    assert!(error(&[("unchanged", (&"text").into())]).contains("GBytes"));
    assert!(error(&[("unchanged", bytes(&[1; 5]))]).contains("5 flags for 6 blocks"));
    assert!(error(&[("damage", bytes(&[0; 17]))]).contains("17 bytes"));
    assert!(error(&[("width", (&48i32).into())]).contains("`width`"));
    assert!(error(&[("width", (&u32::MAX).into()), ("damage", bytes(&[]))]).contains("16384"));
}

fn the_c_example_gets_blocks_skipped() {
    let printed = gst_hw_tests::run_c_example("damage-rects.c", &[], "libgstx264mb.so");
    let last = printed.lines().last().unwrap();
    let skipped: usize = last.split(' ').nth(2).unwrap().parse().unwrap();
    assert!((850..920).contains(&skipped), "{printed}");
}
