//! `mbinfodetect` and `mbinfooverlay`.

use gst_hw_meta::mb_info::MbInfo;
use gst_hw_tests::{Picture, Suite, element_of, harness, stat};
use gst_video::VideoFormat::{self, *};

use crate::stream::{Stream, backdrop, buffers};

pub fn add(suite: &mut Suite) {
    suite.test(only_the_changed_block_is_unflagged_in_any_layout);
    suite.test(a_crop_moves_the_blocks);
    suite.test(noise_counts_as_unchanged_but_a_slow_fade_does_not);
    suite.test(a_new_size_starts_afresh);
    suite.test(the_overlay_tints_changed_blocks_and_no_others);
}

fn meta(buffer: &gst::Buffer) -> MbInfo {
    MbInfo::from_buffer(buffer).unwrap().unwrap()
}

/// A picture of 3x2 blocks, then the same with its very last sample changed.
fn pair(format: VideoFormat) -> [Picture; 2] {
    let before = backdrop(format, 37, 19);
    let mut after = before.clone();
    let last_row = after.planes.last_mut().unwrap().last_mut().unwrap();
    let last_sample = last_row.len() - 2;
    last_row[last_sample] ^= 0x40;
    [before, after]
}

fn only_the_changed_block_is_unflagged_in_any_layout() {
    let mut rng = fastrand::Rng::with_seed(1);
    for format in [I420, Nv12, Y444, Bgrx, Rgb, Gray8, I42010le, P01010le] {
        let [before, after] = pair(format);
        let mut harness = harness("mbinfodetect name=detect", &before.caps());
        let metas = [&before, &before, &after].map(|picture| {
            meta(
                &harness
                    .push_and_pull(picture.to_ragged_buffer(&mut rng))
                    .unwrap(),
            )
        });
        assert_eq!((metas[0].since, metas[0].unchanged.count()), (None, 0));
        assert!(metas[1].unchanged.is_full(), "{format}");
        assert_eq!(metas[2].since, Some(metas[1].frame));
        assert_eq!(
            metas[2].unchanged.flags()[..],
            [1, 1, 1, 1, 1, 0],
            "{format}"
        );

        let detect = element_of(&harness, "detect");
        assert_eq!(
            [
                stat(&detect, "unchanged-frames"),
                stat(&detect, "unchanged-blocks")
            ],
            [1, 11]
        );
    }
}

fn a_crop_moves_the_blocks() {
    let stored = backdrop(I420, 64, 48);
    let visible = stored.cropped((10, 6, 32, 32));
    let mut cropped = stored.to_ragged_buffer(&mut fastrand::Rng::with_seed(1));
    gst_video::VideoCropMeta::add(cropped.make_mut(), (10, 6, 32, 32));

    let mut harness = harness("mbinfodetect", &visible.caps());
    harness.push_and_pull(visible.to_buffer()).unwrap();
    assert!(
        meta(&harness.push_and_pull(cropped).unwrap())
            .unchanged
            .is_full()
    );
}

fn noise_counts_as_unchanged_but_a_slow_fade_does_not() {
    let changed_frames = |clip: Vec<Picture>| {
        let stream = Stream::of("mbinfodetect threshold=4", &clip);
        let frames = stream.buffers.iter().enumerate();
        let changed = frames.filter(|(_, buffer)| !meta(buffer).unchanged.is_full());
        changed.map(|(frame, _)| frame).collect::<Vec<_>>()
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let noise = |_| Picture::new(I420, 32, 32, |row| row.fill_with(|| rng.u8(98..=102)));
    assert_eq!(changed_frames((0..16).map(noise).collect()), [0]);

    let fade = |level: u8| Picture::new(I420, 32, 32, |row| row.fill(100 + level));
    assert_eq!(changed_frames((0..16).map(fade).collect()), [0, 5, 10, 15]);
}

fn a_new_size_starts_afresh() {
    let (small, large) = (backdrop(I420, 32, 32), backdrop(I420, 64, 32));
    let mut harness = harness("mbinfodetect", &small.caps());
    harness.push_and_pull(small.to_buffer()).unwrap();
    harness.set_src_caps(large.caps());
    let meta = meta(&harness.push_and_pull(large.to_buffer()).unwrap());
    assert_eq!(
        (
            meta.since,
            meta.unchanged.grid().width(),
            meta.unchanged.count()
        ),
        (None, 64, 0)
    );
}

fn the_overlay_tints_changed_blocks_and_no_others() {
    for format in [I420, Nv12, Bgrx, Rgb, I42010le] {
        let clip = pair(format);
        let mut harness = harness("mbinfodetect ! mbinfooverlay", &clip[0].caps());
        let stream = Stream::finish(&mut harness, buffers(&clip));
        let (painted, plain) = (&stream.pictures()[1], &clip[1]);
        for part in [(0, 0, 37, 16), (0, 16, 32, 3)] {
            assert_eq!(painted.cropped(part), plain.cropped(part), "{format}");
        }
        assert_ne!(
            painted.cropped((36, 18, 1, 1)),
            plain.cropped((36, 18, 1, 1)),
            "{format}"
        );
        assert_eq!(MbInfo::from_buffer(&stream.buffers[1]), Ok(None));
    }

    let grey = [Picture::new(Bgrx, 1, 1, |row| row.fill(101))];
    let painted = Stream::of("mbinfodetect ! mbinfooverlay", &grey).pictures();
    assert_eq!(painted[0].planes[0][0], [50, 50, 178, 101]);
}
