//! DMA-BUFs for downstream.

use gst::prelude::*;
use gst_hw_tests::{Suite, TIMEOUT};
use gst_video::{VideoBufferPool, VideoMeta};

use super::peers::{
    self, Answer, Rig, Surface, TONE_MAP, Version, is_in_dma_bufs, picture, read, reference,
};
use crate::stand_in::{Driver, imports};

const SYSTEM: &str = "video/x-raw,format=NV12";

pub fn add(suite: &mut Suite) {
    suite.test(between_va_elements_an_importing_driver_copies_nothing);
    suite.test(each_driver_fills_each_kind_of_surface);
    suite.test(each_element_gives_its_own_dma_bufs_where_no_pool_is_offered);
    suite.test(a_mapped_dma_buf_goes_on_as_it_came);
    suite.test(a_consumer_that_gains_nothing_gets_system_memory);
    suite.test(a_v4l2_queue_gets_dma_bufs_in_its_drivers_layout);
    suite.test(a_full_pool_holds_up_the_stream_until_a_flush);
    suite.test_if(
        !peers::has_real_dma_bufs(),
        "a kernel that gives no DMA-BUFs",
        with_no_source_of_dma_bufs_the_error_names_the_devices,
    );
}

fn between_va_elements_an_importing_driver_copies_nothing() {
    for version in [Version::V1_22, Version::V1_24] {
        let mut expected = reference(TONE_MAP, &picture(0).caps());
        Driver::Imports.install();
        let answer = Answer::Pool(Surface::Whole.pool(), 4);
        let mut rig = Rig::new(TONE_MAP, version.of_pictures(), &version.of_va(), answer);
        let produce = Surface::Whole.producer(2);
        for n in 0..20 {
            let (mut input, time) = (produce(&picture(n)), gst::ClockTime::from_seconds(n));
            input.make_mut().set_pts(time);
            let output = rig.pass(input);
            assert_eq!(read(&output), expected(&picture(n)));
            assert_eq!(output.pts(), Some(time));
            assert_eq!(output.iter_meta::<VideoMeta>().count(), 1);
            // An encoder knows its own surfaces, and takes others only by a copy.
            // SAFETY: the buffer is alive.
            assert!(!unsafe { *output.as_ptr() }.pool.is_null() && output.is_writable());
            rig.0.push_upstream_event(gst::event::Reconfigure::new());
        }
        assert!(rig.gives(version.linear()));
        assert_eq!((rig.copies(), imports()), ([0, 0], 2 + 4));
    }
}

fn each_driver_fills_each_kind_of_surface() {
    for driver in Driver::ALL {
        for surface in Surface::LINEAR {
            let mut expected = reference(TONE_MAP, &picture(0).caps());
            driver.install();
            let (input, output) = (Version::V1_24.of_pictures(), Version::V1_24.linear());
            let mut rig = Rig::new(TONE_MAP, input, output, Answer::surfaces(surface));
            let produce = Surface::Whole.producer(2);
            for picture in (0..7).map(picture) {
                let output = rig.pass(produce(&picture));
                assert_eq!(read(&output), expected(&picture), "{driver:?} {surface:?}");
                assert_eq!(output.size(), surface.allocate().size());
            }
            if driver == Driver::Imports {
                assert_eq!(rig.copies()[1], 0, "{surface:?}");
            }
        }
    }
}

fn each_element_gives_its_own_dma_bufs_where_no_pool_is_offered() {
    for driver in [Driver::Imports, Driver::Copies, Driver::Maps] {
        for (chain, version) in [
            (TONE_MAP, Version::V1_22),
            ("cltonemap", Version::V1_24),
            ("hwupload", Version::V1_24),
            ("hwupload ! hwdownload", Version::V1_22),
            ("hwupload ! hwmap", Version::V1_24),
        ] {
            let mut expected = reference(
                if chain == TONE_MAP { chain } else { "identity" },
                &picture(0).caps(),
            );
            driver.install();
            let mut rig = Rig::new(chain, picture(0).caps(), version.linear(), Answer::NoPool);
            for picture in (0..3).map(picture) {
                let output = rig.pass(picture.to_buffer());
                assert_eq!(read(&output), expected(&picture), "{driver:?} {chain}");
                assert!(is_in_dma_bufs(&output) && rig.gives(version.linear()));
                assert_eq!(output.meta::<VideoMeta>().unwrap().stride(), [256, 256]);
            }
        }
    }
}

fn a_mapped_dma_buf_goes_on_as_it_came() {
    Driver::Imports.install();
    let (chain, output) = ("hwmap name=it mode=read+direct", Version::V1_24.of_va());
    let mut rig = Rig::new(chain, Version::V1_22.of_pictures(), &output, Answer::NoPool);
    let input = Surface::Shared.producer(1)(&picture(1));
    let output = rig.pass(input.clone());
    assert!(rig.gives(Version::V1_24.linear()));
    assert_eq!(
        output.peek_memory(1).as_ptr(),
        input.peek_memory(1).as_ptr()
    );
    assert_eq!((read(&output), rig.copies()), (picture(1), [0, 0]));
}

fn a_consumer_that_gains_nothing_gets_system_memory() {
    let va = Version::V1_24.of_va();
    let tiled = va.replace("drm-format=NV12", "drm-format=NV12:0x0100000000000002");
    let quick_sync = format!("video/x-raw(memory:VAMemory),format=NV12; {SYSTEM}");
    let system_first = format!("{SYSTEM}; {va}");
    let (linear, mapped) = (|| Answer::surfaces(Surface::Whole), VideoBufferPool::new());
    for (driver, chain, output, answer) in [
        (Driver::Imports, TONE_MAP, &tiled, linear()),
        (Driver::Imports, TONE_MAP, &quick_sync, linear()),
        (Driver::Imports, TONE_MAP, &system_first, linear()),
        (
            Driver::Imports,
            TONE_MAP,
            &Version::V1_22.of_va(),
            Answer::surfaces(Surface::Tiled),
        ),
        // V4L2's elements name DMA-BUFs even when they work in memory of their own.
        (
            Driver::Imports,
            TONE_MAP,
            &Version::V1_22.of_va(),
            Answer::Pool(mapped.upcast(), 32),
        ),
        (Driver::Copies, TONE_MAP, &va, linear()),
        (Driver::Imports, "cltonemap", &va, linear()),
        (Driver::Imports, "hwupload ! hwdownload", &va, linear()),
    ] {
        let mut expected = reference(chain, &picture(0).caps());
        driver.install();
        let mut rig = Rig::new(chain, picture(0).caps(), output, answer);
        for picture in (0..2).map(picture) {
            let result = rig.pass(picture.to_buffer());
            assert!(
                rig.gives(SYSTEM) && !is_in_dma_bufs(&result),
                "{chain} {output}"
            );
            assert_eq!(read(&result), expected(&picture));
        }
    }
}

fn a_v4l2_queue_gets_dma_bufs_in_its_drivers_layout() {
    let row = peers::SIZE.0 as usize;
    for (output, answer, chroma_row) in [
        (SYSTEM, Answer::V4l2(row * 135, 0), Some(90)),
        (
            Version::V1_22.linear(),
            Answer::V4l2(row * 144, 6),
            Some(96),
        ),
        (SYSTEM, Answer::V4l2(row * 192, 0), None),
    ] {
        let mut expected = reference(TONE_MAP, &picture(0).caps());
        Driver::Imports.install();
        let mut rig = Rig::new(TONE_MAP, picture(0).caps(), output, answer);
        let output = rig.pass(picture(1).to_buffer());
        assert_eq!(read(&output), expected(&picture(1)));
        assert_eq!(is_in_dma_bufs(&output), chroma_row.is_some());
        if let Some(chroma_row) = chroma_row {
            let meta = output.meta::<VideoMeta>().unwrap();
            assert_eq!(meta.offset(), [0, chroma_row * row]);
            assert_eq!(meta.stride(), [row as i32; 2]);
        }
    }
}

fn a_full_pool_holds_up_the_stream_until_a_flush() {
    Driver::Imports.install();
    let pool = Surface::Whole.pool();
    let answer = Answer::Pool(pool.clone(), 2);
    let mut rig = Rig::new(TONE_MAP, picture(0).caps(), Version::V1_24.linear(), answer);
    let held = [0, 1].map(|n| rig.pass(picture(n).to_buffer()));
    let (pad, (sender, flows)) = (rig.0.srcpad().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || sender.send(pad.push(picture(2).to_buffer())));
    assert!(
        flows
            .recv_timeout(std::time::Duration::from_millis(100))
            .is_err()
    );

    pool.set_flushing(true);
    let flow = flows.recv_timeout(TIMEOUT.into()).unwrap();
    assert_eq!(flow, Err(gst::FlowError::Flushing));
    pool.set_flushing(false);
    drop(held);
    assert!(is_in_dma_bufs(&rig.pass(picture(3).to_buffer())) && rig.1.take().is_empty());
    drop(rig);
    assert!(!pool.is_active());
}

fn with_no_source_of_dma_bufs_the_error_names_the_devices() {
    Driver::Imports.install();
    fail::remove("dma-heap");
    let rig = |output: &str| Rig::new(TONE_MAP, picture(0).caps(), output, Answer::NoPool);
    let error = rig(Version::V1_24.linear()).error(picture(1).to_buffer());
    let mut with_a_choice = rig(&Version::V1_24.of_va());
    with_a_choice.pass(picture(1).to_buffer());
    peers::provide_a_heap();
    assert!(error.contains("/dev/udmabuf"), "{error}");
    assert!(with_a_choice.gives(SYSTEM));
}
