//! Each `mode` of `hwmap`, in each direction.

use fastrand::Rng;
use gst::prelude::*;
use gst_check::Harness;
use gst_hw_meta::Api;
use gst_hw_meta::frame::DeviceMemory;
use gst_hw_tests::{
    Errors, Picture, Pipeline, Suite, TestDevice, bare_harness, caps_in, element_of, harness,
    rounds, stat,
};
use gst_video::{VideoFormat, VideoMeta};

const SYSTEM: &str = "memory:SystemMemory";

pub fn add(suite: &mut Suite) {
    suite.on_each_device(writes_are_there_after_the_unmap_in_every_mode_and_direction);
    suite.on_each_device(a_write_never_changes_what_another_branch_sees);
    suite.on_each_device(overwrite_skips_the_transfer);
    suite.on_each_device(direct_never_copies);
    suite.on_gpu(cuda_and_opencl_see_one_frame_without_a_copy);
}

/// The caps features through which `device`'s frames can be seen.
fn views(device: &TestDevice) -> Vec<&'static str> {
    let family = gst_hw_device::DeviceSet::default()
        .select(&device.selector)
        .unwrap();
    let apis = Api::ALL.into_iter().filter(|&api| family.supports(api));
    apis.map(Api::caps_feature).chain([SYSTEM]).collect()
}

fn directions(device: &TestDevice) -> Vec<(&'static str, &'static str)> {
    let views = views(device);
    let pairs = views
        .iter()
        .flat_map(|&from| views.iter().map(move |&to| (from, to)));
    pairs.filter(|pair| *pair != (SYSTEM, SYSTEM)).collect()
}

/// Takes system memory to the view `from`, then maps it to `to` with an element named `map`.
fn mapper(device: &TestDevice, (from, to): (&str, &str), mode: &str) -> Harness {
    let selector = &device.selector;
    let first = if from == SYSTEM {
        "identity".into()
    } else {
        format!("hwupload device={selector}")
    };
    let mut harness = bare_harness(&format!(
        "{first} ! video/x-raw({from}) ! hwmap name=map device={selector} mode={mode} ! capsfilter caps=\"video/x-raw({to})\""
    ));
    harness.add_propose_allocation_meta(VideoMeta::meta_api(), None);
    harness
}

/// Reads a frame by the device's own download, so that a CPU map's copy cannot stand in for it.
fn downloaded(
    buffer: gst::Buffer,
    caps: &gst::Caps,
    feature: &str,
    device: &TestDevice,
) -> Picture {
    let chain = format!(
        "hwmap device={} derive-device={} ! hwdownload",
        device.selector, device.api
    );
    let output = harness(&chain, &caps_in(caps.clone(), feature))
        .push_and_pull(buffer)
        .unwrap();
    Picture::read(&output, caps)
}

fn writes_are_there_after_the_unmap_in_every_mode_and_direction(device: &TestDevice) {
    let formats: Vec<_> = gst_hw_device::memory::formats().collect();
    let rng = &mut Rng::with_seed(10);
    let selector = &device.selector;
    for direction @ (_, to) in directions(device) {
        for mode in ["read", "write", "read+write", "overwrite"] {
            let mut mapper = mapper(device, direction, mode);
            let mut download = bare_harness(&format!(
                "hwmap device={selector} derive-device={} ! hwdownload",
                device.api
            ));

            for _ in 0..rounds(10) {
                let (format, width, height) = (
                    *rng.choice(&formats).unwrap(),
                    rng.u32(1..99),
                    rng.u32(1..50),
                );
                let [old, new] = [(); 2].map(|()| Picture::random(rng, format, width, height));
                let case = format!("{old:?} {direction:?} {mode}");
                mapper.set_src_caps(old.caps());
                let mut mapped = mapper.push_and_pull(old.to_ragged_buffer(rng)).unwrap();
                if mode != "overwrite" {
                    assert_eq!(Picture::read(&mapped, &old.caps()), old, "{case}");
                }
                new.write(mapped.make_mut());
                download.set_src_caps(caps_in(old.caps(), to));
                assert_eq!(
                    Picture::read(&download.push_and_pull(mapped).unwrap(), &old.caps()),
                    new,
                    "{case}"
                );
            }
        }
    }
}

fn a_write_never_changes_what_another_branch_sees(device: &TestDevice) {
    let rng = &mut Rng::with_seed(11);
    let [old, new] = [(); 2].map(|()| Picture::random(rng, VideoFormat::Nv12, 64, 16));
    for (from, to) in directions(device) {
        for (mode, writer) in [
            ("read", 0),
            ("read", 1),
            ("read+write", 0),
            ("read+write", 1),
        ] {
            let selector = &device.selector;
            let sink = "appsink sync=false async=false enable-last-sample=false";
            let pipeline = Pipeline::new(&format!(
                "appsrc name=in ! hwmap device={selector} mode=write ! video/x-raw({from}) ! tee name=tee ! {sink} name=0 \
                 tee. ! hwmap device={selector} mode={mode} ! video/x-raw({to}) ! {sink} name=1"
            ));
            let source: gst_app::AppSrc = pipeline.get("in");
            source.set_caps(Some(&old.caps()));
            pipeline.play();
            source.push_buffer(old.to_buffer()).unwrap();
            let mut buffers =
                ["0", "1"].map(|sink| pipeline.pull(sink).unwrap().buffer_owned().unwrap());
            drop(pipeline);

            new.write(buffers[writer].make_mut());
            for (branch, (buffer, feature)) in buffers.into_iter().zip([from, to]).enumerate() {
                let expected = if branch == writer { &new } else { &old };
                let case = format!("{from} to {to}, {mode}, branch {writer} writes");
                assert_eq!(&Picture::read(&buffer, &old.caps()), expected, "{case}");
                if writer == 1 && mode != "read" {
                    assert_eq!(
                        &downloaded(buffer, &old.caps(), feature, device),
                        expected,
                        "{case}"
                    );
                }
            }
        }
    }
}

fn bytes_copied(map: &gst::Element) -> [u64; 4] {
    [
        "uploaded",
        "downloaded",
        "copied-on-device",
        "copied-on-host",
    ]
    .map(|way| stat(map, &format!("bytes-{way}")))
}

fn overwrite_skips_the_transfer(device: &TestDevice) {
    let picture = Picture::random(&mut Rng::with_seed(12), VideoFormat::Rgba, 64, 16);
    for direction in directions(device) {
        let mut mapper = mapper(device, direction, "overwrite");
        mapper.set_src_caps(picture.caps());
        let mut mapped = mapper.push_and_pull(picture.to_buffer()).unwrap();
        let map = element_of(&mapper, "map");
        assert_eq!(bytes_copied(&map), [0; 4], "{direction:?}");
        picture.write(mapped.make_mut());
        assert_eq!(stat(&map, "bytes-downloaded"), 0, "{direction:?}");
    }
}

fn direct_never_copies(device: &TestDevice) {
    let picture = Picture::random(&mut Rng::with_seed(13), VideoFormat::Rgba, 64, 16);
    let shares_host_memory = device.is_cpu
        && !std::env::var("FAILPOINTS").is_ok_and(|set| set.contains("separate-device-memory"));
    for direction @ (from, to) in directions(device) {
        let mut mapper = mapper(device, direction, "read+write+direct");
        let errors = Errors::watch(&mapper);
        mapper.set_src_caps(picture.caps());
        if shares_host_memory || (from != SYSTEM && to != SYSTEM) {
            let mapped = mapper.push_and_pull(picture.to_buffer()).unwrap();
            assert_eq!(
                bytes_copied(&element_of(&mapper, "map")),
                [0; 4],
                "{direction:?}"
            );
            assert_eq!(Picture::read(&mapped, &picture.caps()), picture);
        } else {
            assert_eq!(
                mapper.push(picture.to_buffer()),
                Err(gst::FlowError::Error),
                "{direction:?}"
            );
            let error = errors.take().concat();
            assert!(error.contains("without a copy"), "{error}");
        }
    }
}

fn cuda_and_opencl_see_one_frame_without_a_copy() {
    let picture = Picture::random(&mut Rng::with_seed(14), VideoFormat::P01010le, 1920, 1080);
    let chain = "hwupload name=up derive-device=cuda ! hwmap name=there derive-device=opencl ! hwmap name=back derive-device=cuda";
    let mut harness = harness(chain, &picture.caps());
    let output = harness.push_and_pull(picture.to_buffer()).unwrap();
    let [up, there, back] = ["up", "there", "back"].map(|name| element_of(&harness, name));
    assert_eq!([bytes_copied(&there), bytes_copied(&back)], [[0; 4]; 2]);
    assert_eq!(stat(&up, "device-id"), stat(&back, "device-id"));
    assert_eq!(DeviceMemory::of(&output).unwrap().api, Api::Cuda);
    assert_eq!(Picture::read(&output, &picture.caps()), picture);
}
