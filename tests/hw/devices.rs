//! Who shares which device, and when it is freed.

use std::collections::HashSet;
use std::sync::{Arc, Barrier};

use fastrand::Rng;
use gst::prelude::*;
use gst_hw_device::{DeviceSet, Family};
use gst_hw_meta::Api;
use gst_hw_meta::context::DEVICE_CONTEXT;
use gst_hw_tests::{Picture, Pipeline, Suite, TestDevice, element_of, harness, stat};
use gst_video::VideoFormat;

const SOURCE: &str = "videotestsrc ! video/x-raw,width=32,height=32";

pub fn add(suite: &mut Suite) {
    suite.on_each_device(threads_that_derive_at_once_get_one_device_for_each_api);
    suite.test(unlinked_branches_that_start_at_once_share_one_device);
    suite.test(a_branch_added_while_playing_gets_the_same_device);
    suite.test(two_pipelines_share_only_when_told_and_either_may_stop_first);
    suite.test(a_device_named_on_one_element_becomes_the_pipelines);
    suite.test(an_unknown_device_is_an_error_that_lists_those_present);
    suite.test_if(
        !suite.has_gpu(),
        "a machine without CUDA",
        a_missing_driver_is_an_error_that_names_the_cure,
    );
    suite.on_gpu(a_gpu_can_be_named_by_its_uuid);
    suite.test_if(
        suite.devices().len() > 1,
        "two devices",
        frames_cross_between_any_two_devices,
    );
}

fn set_of(pipeline: &Pipeline) -> DeviceSet {
    pipeline
        .context(DEVICE_CONTEXT)
        .unwrap()
        .structure()
        .get("devices")
        .unwrap()
}

fn preroll(bin: &impl IsA<gst::Element>) {
    bin.set_state(gst::State::Paused).unwrap();
    assert_eq!(
        bin.state(gst_hw_tests::TIMEOUT).0,
        Ok(gst::StateChangeSuccess::Success)
    );
}

fn threads_that_derive_at_once_get_one_device_for_each_api(device: &TestDevice) {
    let set = DeviceSet::default();
    let barrier = Barrier::new(64);
    let derive = |number: usize| {
        barrier.wait();
        let family: Arc<Family> = set.select(&device.selector).unwrap();
        let mut apis: Vec<_> = Api::ALL
            .into_iter()
            .filter(|&api| family.supports(api))
            .collect();
        let count = apis.len();
        apis.rotate_left(number % count);
        let first = family.derive(apis[0]).unwrap();
        let second = first.family().derive(apis[count - 1]).unwrap();
        assert!(Arc::ptr_eq(
            &second.family().derive(first.api()).unwrap(),
            &first
        ));
        [first, second]
    };
    let devices: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..64)
            .map(|number| scope.spawn(move || derive(number)))
            .collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    let serials: HashSet<_> = devices.iter().map(|device| device.serial()).collect();
    let apis: HashSet<_> = devices.iter().map(|device| device.api().name()).collect();
    assert_eq!(serials.len(), apis.len());

    let weak: Vec<_> = devices.iter().map(Arc::downgrade).collect();
    drop(devices);
    assert!(weak.iter().all(|device| device.strong_count() == 0));
    assert!(set.families().is_empty());
}

fn unlinked_branches_that_start_at_once_share_one_device() {
    // While it is held elsewhere, CUDA's primary context is quick to open. OpenCL's never are.
    gst_hw_tests::share_devices(&gst::Bin::new());
    let api = TestDevice::all()[0].api;
    let branch = |n| format!("( {SOURCE} ! hwupload name=up{n} derive-device={api} ! fakesink ) ");
    let mut seen = HashSet::new();
    for _ in 0..200 {
        let pipeline = Pipeline::isolated(&(0..8).map(branch).collect::<String>());
        // The pipeline itself stays in READY. Starting it would restart its branches in turn.
        pipeline.set_state(gst::State::Ready).unwrap();
        let barrier = Barrier::new(8);
        std::thread::scope(|scope| {
            for branch in pipeline.children() {
                let barrier = &barrier;
                scope.spawn(move || {
                    barrier.wait();
                    preroll(&branch);
                });
            }
        });
        let ids: HashSet<_> = (0..8)
            .map(|n| pipeline.stat(&format!("up{n}"), "device-id"))
            .collect();
        assert_eq!(ids.len(), 1);
        assert!(seen.is_disjoint(&ids), "two pipelines got one device");
        seen.extend(ids);

        let set = set_of(&pipeline);
        drop(pipeline);
        assert!(set.families().is_empty(), "a device outlives its pipeline");
    }
}

fn a_branch_added_while_playing_gets_the_same_device() {
    let pipeline = Pipeline::isolated(&format!(
        "{SOURCE} ! hwupload name=first ! appsink name=a max-buffers=1"
    ));
    pipeline.play();
    pipeline.pull("a").unwrap();
    let branch = format!("{SOURCE} ! hwupload name=second ! appsink name=b max-buffers=1");
    let branch = gst::parse::bin_from_description(&branch, false).unwrap();
    pipeline.add(&branch).unwrap();
    branch.sync_state_with_parent().unwrap();
    pipeline.pull("b").unwrap();
    assert_eq!(
        pipeline.stat("first", "device-id"),
        pipeline.stat("second", "device-id")
    );
}

fn two_pipelines_share_only_when_told_and_either_may_stop_first() {
    for stops_first in 0..2 {
        let description = format!(
            "{SOURCE} ! hwupload name=up ! hwdownload ! appsink name=out sync=false max-buffers=1"
        );
        let mut pipelines: Vec<_> = (0..3).map(|_| Pipeline::isolated(&description)).collect();
        preroll(&*pipelines[0]);
        pipelines[1].set_context(&pipelines[0].context(DEVICE_CONTEXT).unwrap());
        pipelines.iter().for_each(|pipeline| preroll(&**pipeline));
        let ids: Vec<_> = pipelines
            .iter()
            .map(|pipeline| pipeline.stat("up", "device-id"))
            .collect();
        assert!(ids[0] == ids[1] && ids[0] != ids[2], "{ids:?}");

        drop(pipelines.remove(stops_first));
        pipelines[0].play();
        assert!((0..20).all(|_| pipelines[0].pull("out").is_some()));
    }
}

fn a_device_named_on_one_element_becomes_the_pipelines() {
    let last = gst_hw_device::opencl::adapters()
        .unwrap()
        .pop()
        .unwrap()
        .selector();
    let pipeline = Pipeline::isolated(&format!(
        "{SOURCE} ! hwupload name=up ! hwmap name=map device={last} derive-device=opencl ! fakesink"
    ));
    preroll(&*pipeline);
    assert_eq!(
        pipeline.stat("up", "device-id"),
        pipeline.stat("map", "device-id")
    );
    assert_eq!(
        pipeline
            .element("up")
            .property::<gst::Structure>("stats")
            .get("device"),
        Ok(last)
    );
}

fn frames_cross_between_any_two_devices() {
    let devices = TestDevice::all();
    let picture = Picture::random(&mut Rng::with_seed(7), VideoFormat::I420, 123, 77);
    for (from, to) in devices
        .iter()
        .flat_map(|from| devices.iter().map(move |to| (from, to)))
    {
        let chain = format!(
            "hwupload device={} ! hwupload name=across device={} ! hwdownload",
            from.selector, to.selector
        );
        let mut harness = harness(&chain, &picture.caps());
        let output = harness.push_and_pull(picture.to_buffer()).unwrap();
        assert_eq!(Picture::read(&output, &picture.caps()), picture, "{chain}");
        let across = element_of(&harness, "across");
        assert_eq!(
            across.property::<gst::Structure>("stats").get("device"),
            Ok(to.selector.clone())
        );
        assert_eq!(stat(&across, "frames"), 1);
    }
}

fn an_unknown_device_is_an_error_that_lists_those_present() {
    for element in ["hwupload", "hwmap", "hwupload ! hwdownload"] {
        for device in ["cuda:99", "opencl:99", "vulkan:0", "banana"] {
            let error =
                Pipeline::isolated(&format!("{SOURCE} ! {element} device={device} ! fakesink"))
                    .run()
                    .unwrap_err();
            assert!(
                error.starts_with(&format!("{device} not found; present: ")),
                "{error}"
            );
            assert!(error.contains("opencl:0 ("), "{error}");
        }
    }
}

fn a_missing_driver_is_an_error_that_names_the_cure() {
    let error = Pipeline::isolated(&format!(
        "{SOURCE} ! hwupload derive-device=cuda ! fakesink"
    ))
    .run()
    .unwrap_err();
    assert!(
        error.contains("CUDA is unavailable") && error.contains(';'),
        "{error}"
    );
}

fn a_gpu_can_be_named_by_its_uuid() {
    let uuid = |selector: &str, api| {
        let pipeline = Pipeline::isolated(&format!(
            "{SOURCE} ! hwupload name=up derive-device={api} ! fakesink"
        ));
        pipeline.element("up").set_property("device", selector);
        preroll(&*pipeline);
        pipeline
            .element("up")
            .property::<gst::Structure>("stats")
            .get::<String>("uuid")
            .unwrap()
    };
    let named = uuid("cuda:0", Api::Cuda);
    assert_eq!(uuid(&named, Api::OpenCl), named);
}
