//! Other people's memory: file descriptors, DMA-BUF and VA caps, and upstream's CUDA memory.

use std::io::Write;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};

use fastrand::Rng;
use gst::prelude::*;
use gst_allocators::prelude::*;
use gst_hw_tests::{Picture, Pipeline, Suite, TestDevice, caps_in, element_of, harness, stat};
use gst_video::VideoFormat;

const TILED: &str = "video/x-raw(memory:DMABuf),format=DMA_DRM,drm-format=NV12:0x0100000000000002,width=64,height=48";

pub fn add(suite: &mut Suite) {
    suite.on_each_device(fd_memory_is_read_under_each_kind_of_caps);
    suite.test(a_tiled_layout_is_refused);
    suite.test(a_peer_with_tiled_or_va_memory_gets_system_memory);
    let has_nvcodec = suite.has_gpu() && gst::ElementFactory::find("cudaupload").is_some();
    suite.test_if(
        has_nvcodec,
        "upstream's CUDA elements",
        upstreams_cuda_memory_crosses_without_the_host,
    );
}

/// The same frame in a memfd, which stands in for a DMA-BUF where no driver exports one.
fn in_memfd(frame: &gst::Buffer, is_dma_buf: bool) -> gst::Buffer {
    // SAFETY: the name is a C string, and the new descriptor is ours alone.
    let mut file = unsafe { std::fs::File::from_raw_fd(libc::memfd_create(c"frame".as_ptr(), 0)) };
    file.write_all(&frame.map_readable().unwrap()).unwrap();
    let (fd, size) = (OwnedFd::from(file), frame.size());
    // SAFETY: the descriptor holds `size` bytes, and the memory takes it.
    let memory = unsafe {
        match is_dma_buf {
            true => gst_allocators::DmaBufAllocator::new().alloc_dmabuf(fd, size),
            false => gst_allocators::FdAllocator::new().alloc_fd(
                fd.into_raw_fd(),
                size,
                gst_allocators::FdMemoryFlags::NONE,
            ),
        }
    };
    let mut buffer = gst::Buffer::new();
    buffer.make_mut().append_memory(memory.unwrap());
    if let Some(meta) = frame.meta::<gst_video::VideoMeta>() {
        let (flags, format) = (meta.video_frame_flags(), meta.format());
        gst_video::VideoMeta::add_full(
            buffer.make_mut(),
            flags,
            format,
            meta.width(),
            meta.height(),
            meta.offset(),
            meta.stride(),
        )
        .unwrap();
    }
    buffer
}

fn fd_memory_is_read_under_each_kind_of_caps(device: &TestDevice) {
    let rng = &mut Rng::with_seed(20);
    for (format, fourcc) in [
        (VideoFormat::Nv12, "NV12"),
        (VideoFormat::Bgrx, "XR24"),
        (VideoFormat::P01010le, "P010"),
    ] {
        let picture = Picture::random(rng, format, 75, 41);
        let legacy = caps_in(picture.caps(), "memory:DMABuf");
        let mut drm = legacy.clone();
        drm.make_mut().set("format", "DMA_DRM");
        drm.make_mut().set("drm-format", fourcc);
        for (caps, is_dma_buf) in [(picture.caps(), false), (legacy, true), (drm, true)] {
            for chain in [
                &format!("hwupload device={} ! hwdownload", device.selector),
                "hwdownload",
            ] {
                let buffer = in_memfd(&picture.to_ragged_buffer(rng), is_dma_buf);
                let output = harness(chain, &caps).push_and_pull(buffer).unwrap();
                assert_eq!(Picture::read(&output, &picture.caps()), picture, "{caps}");
            }
        }
    }
}

fn a_tiled_layout_is_refused() {
    let mislabelled = TILED.replace("DMA_DRM", "NV12");
    for caps in [
        TILED,
        &mislabelled,
        "video/x-raw,format=NV12_64Z32,width=64,height=64",
    ] {
        let pipeline = Pipeline::new("appsrc name=in ! hwupload ! fakesink name=out");
        let source: gst_app::AppSrc = pipeline.get("in");
        source.set_caps(Some(&caps.parse().unwrap()));
        pipeline.play();
        let _ = source.push_buffer(gst::Buffer::from_slice([0; 16384]));
        let _ = source.end_of_stream();
        assert!(pipeline.wait().is_err(), "{caps}");
    }
}

fn a_peer_with_tiled_or_va_memory_gets_system_memory() {
    let size = "format=NV12,width=64,height=48";
    let offer: gst::Caps =
        format!("video/x-raw(memory:VAMemory),{size}; {TILED}; video/x-raw,{size}")
            .parse()
            .unwrap();
    // Before 1.24 a DMA-BUF's caps did not say whether it was tiled.
    let unsaid: gst::Caps = format!("video/x-raw(memory:DMABuf),{size}; video/x-raw,{size}")
        .parse()
        .unwrap();
    for name in ["hwupload", "hwmap", "hwdownload", "cltonemap"] {
        let element = gst::ElementFactory::make(name).build().unwrap();
        let pad = element.static_pad("sink").unwrap();
        let ours = pad.query_caps(None);
        for mut common in [
            pad.query_caps(Some(&offer)),
            ours.intersect_with_mode(&unsaid, gst::CapsIntersectMode::First),
        ] {
            common.fixate();
            assert!(
                common.features(0).unwrap().contains("memory:SystemMemory"),
                "{common}"
            );
        }
    }
}

fn upstreams_cuda_memory_crosses_without_the_host() {
    for (format, width, height) in [
        (VideoFormat::Nv12, 640, 360),
        (VideoFormat::I420, 322, 182),
        (VideoFormat::P01010le, 1920, 1080),
    ] {
        let rng = &mut Rng::with_seed(21);
        let chain = "cudaupload ! video/x-raw(memory:CUDAMemory) ! hwmap name=a derive-device=opencl ! \
                     hwmap name=b ! video/x-raw(memory:CUDAMemory) ! cudadownload ! capsfilter caps=video/x-raw";
        let mut harness = harness(chain, &Picture::random(rng, format, width, height).caps());
        for _ in 0..10 {
            let picture = Picture::random(rng, format, width, height);
            let output = harness.push_and_pull(picture.to_buffer()).unwrap();
            assert_eq!(Picture::read(&output, &picture.caps()), picture);
        }
        for element in ["a", "b"].map(|name| element_of(&harness, name)) {
            assert_eq!(
                [
                    stat(&element, "bytes-uploaded"),
                    stat(&element, "bytes-downloaded")
                ],
                [0, 0]
            );
        }
    }
}
