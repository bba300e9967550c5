//! DMA-BUFs from upstream.

use gst::prelude::*;
use gst_hw_tests::{Suite, Usage};

use super::peers::{Answer, Rig, Surface, TONE_MAP, Version, picture, read, reference};
use crate::stand_in::{Driver, imports, live_imports};

pub fn add(suite: &mut Suite) {
    suite.test(each_driver_reads_each_kind_of_surface);
    suite.test(a_pooled_buffer_is_imported_once_and_costs_the_cpu_no_copy);
    suite.test(an_imported_buffer_is_never_mapped);
    suite.test(no_descriptor_is_lost_or_closed_twice);
    suite.test(a_surface_that_is_tiled_or_too_short_is_an_error);
    suite.test(a_producer_gets_dma_bufs_only_if_its_caps_say_that_they_are_linear);
}

/// Tone-maps DMA-BUFs into system memory.
fn rig(driver: Driver) -> Rig {
    driver.install();
    let (input, output) = (Version::V1_24.of_pictures(), "video/x-raw,format=NV12");
    Rig::new(TONE_MAP, input, output, Answer::NoPool)
}

fn each_driver_reads_each_kind_of_surface() {
    for driver in Driver::ALL {
        let (mut rig, mut expected) = (rig(driver), reference(TONE_MAP, &picture(0).caps()));
        for surface in Surface::LINEAR {
            let produce = surface.producer(2);
            for picture in (0..4).map(picture) {
                let output = read(&rig.pass(produce(&picture)));
                assert_eq!(output, expected(&picture), "{driver:?} {surface:?}");
            }
        }
    }
}

fn a_pooled_buffer_is_imported_once_and_costs_the_cpu_no_copy() {
    for (surface, dma_bufs, is_copied) in [
        (Surface::Whole, 1, false),
        (Surface::Shared, 1, false),
        (Surface::Separate, 2, true),
    ] {
        Driver::Imports.install();
        let (input, output) = (Version::V1_22.of_pictures(), "video/x-raw(memory:HwOpenCL)");
        let mut rig = Rig::new(TONE_MAP, input, output, Answer::NoPool);
        let produce = surface.producer(3);
        for picture in (0..12).map(picture) {
            rig.pass(produce(&picture));
        }
        assert_eq!(imports(), 3 * dma_bufs, "{surface:?}");
        assert_eq!(rig.copies().map(|bytes| bytes > 0), [is_copied, false]);
    }
}

fn an_imported_buffer_is_never_mapped() {
    let (mut rig, mut expected) = (
        rig(Driver::Imports),
        reference(TONE_MAP, &picture(0).caps()),
    );
    for surface in Surface::LINEAR {
        let buffer = surface.producer(1)(&picture(1));
        // While a memory is mapped for writing alone, nobody can map it for reading.
        let _locks = Vec::from_iter(buffer.iter_memories().map(WriteLock::new));
        assert!(buffer.peek_memory(0).map_readable().is_err());
        assert_eq!(read(&rig.pass(buffer.clone())), expected(&picture(1)));
    }
}

struct WriteLock<'a>(&'a gst::MemoryRef);

impl<'a> WriteLock<'a> {
    fn new(memory: &'a gst::MemoryRef) -> Self {
        // SAFETY: the memory is alive.
        let locked = unsafe {
            gst::ffi::gst_mini_object_lock(
                memory.as_mut_ptr().cast(),
                gst::ffi::GST_LOCK_FLAG_WRITE,
            )
        };
        assert!(locked != 0);
        Self(memory)
    }
}

impl Drop for WriteLock<'_> {
    fn drop(&mut self) {
        // SAFETY: this undoes the lock in `new`.
        unsafe {
            gst::ffi::gst_mini_object_unlock(
                self.0.as_mut_ptr().cast(),
                gst::ffi::GST_LOCK_FLAG_WRITE,
            )
        };
    }
}

fn no_descriptor_is_lost_or_closed_twice() {
    for driver in [Driver::Imports, Driver::ImportsAndCloses, Driver::Refuses] {
        let mut rig = rig(driver);
        rig.pass(picture(0).to_buffer());
        let before = Usage::now().descriptors;
        // Each buffer is new, and each outlives the next one's import.
        let mut last = None;
        for _ in 0..50 {
            let buffer = Surface::Whole.allocate();
            rig.pass(buffer.clone());
            last.replace(buffer).inspect(|earlier| drop(read(earlier)));
        }
        drop((rig, last));
        assert!(Usage::now().descriptors <= before, "{driver:?}");
        assert_eq!(imports(), if driver == Driver::Refuses { 0 } else { 50 });
        // The driver's thread may still hold the last.
        assert!(live_imports() <= 1);
    }
}

fn a_surface_that_is_tiled_or_too_short_is_an_error() {
    let error = rig(Driver::Imports).error(Surface::Tiled.allocate());
    assert!(error.contains("tiled"), "{error}");

    let mut short = Surface::Whole.allocate();
    let fd = gst_hw_device::memory::allocate_dma_buf(1, false).unwrap();
    // SAFETY: the memory claims more than the descriptor holds, but is never mapped.
    let memory = unsafe {
        use gst_allocators::prelude::*;
        gst_allocators::DmaBufAllocator::new().alloc_dmabuf(fd, 1 << 20)
    };
    let mut memory = memory.unwrap();
    memory.get_mut().unwrap().resize(60_000..1 << 20);
    short.make_mut().replace_all_memory(memory);
    let error = rig(Driver::Imports).error(short);
    assert!(error.contains("needs"), "{error}");
}

/// A `va` element takes the first that it can of what its peer answers, and asks in its own order.
fn a_producer_gets_dma_bufs_only_if_its_caps_say_that_they_are_linear() {
    let tiled = Version::V1_24
        .of_va()
        .replace("drm-format=NV12", "drm-format=NV12:0x0100000000000002");
    let system = "video/x-raw,format=NV12";
    for name in [
        "cltonemap",
        "cldeinterlace",
        "hwupload",
        "hwmap",
        "cltensor",
    ] {
        let element = gst::ElementFactory::make(name).build().unwrap();
        let pad = (element.static_pad("sink")).or_else(|| element.request_pad_simple("sink_%u"));
        for (offer, expected) in [
            (Version::V1_24.of_va(), Version::V1_24.linear()),
            (tiled.clone(), system),
            (Version::V1_22.of_va(), system),
            (Version::V1_22.linear().into(), Version::V1_22.linear()),
        ] {
            let mut first = (pad.as_ref().unwrap()).query_caps(Some(&offer.parse().unwrap()));
            first.truncate();
            let expected: gst::Caps = expected.parse().unwrap();
            assert!(
                !first.is_empty() && first.is_subset(&expected),
                "{name}: {first}"
            );
        }
    }
}
