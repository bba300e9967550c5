//! An application's own context, queue, memory and fences.

use std::sync::Arc;

use fastrand::Rng;
use gst::prelude::*;
use gst_check::Harness;
use gst_hw_meta::Api;
use gst_hw_meta::context::{CudaHandles, EXTERNAL_CONTEXT, External};
use gst_hw_meta::frame::{self, Access, DeviceMemory};
use gst_hw_tests::{App, Errors, Picture, Pipeline, Suite, TestDevice, caps_in, element_of, stat};
use gst_video::VideoFormat;

const SOURCE: &str = "videotestsrc num-buffers=5 ! video/x-raw,width=32,height=32";
const SIZE: usize = 64 * 48 * 3;

pub fn add(suite: &mut Suite) {
    suite.on_each_device(elements_work_in_the_applications_context_and_leave_it_alive);
    suite.on_each_device(handles_that_disagree_are_refused);
    suite.test(a_context_with_missing_or_mistyped_fields_is_refused);
    suite.on_each_device(an_applications_queue_reads_and_writes_frames);
    suite.on_each_device(a_frame_is_not_reused_before_the_applications_fence);
    suite.on_each_device(frames_overlap_in_flight_and_lent_memory_is_given_back);
    suite.on_each(
        Api::OpenCl,
        tone_mapping_never_waits_for_a_frame_before_the_next,
    );
    suite.on_each_device(a_shared_frame_refuses_write_access);
    suite.on_each(Api::OpenCl, a_frame_whose_work_failed_cannot_be_read);
    suite.on_each(
        Api::Cuda,
        the_default_streams_work_and_the_current_context_is_kept,
    );
}

/// Its default layout is that of our device frames, so it is `SIZE` bytes everywhere.
fn numbered(number: u64) -> Picture {
    Picture::random(&mut Rng::with_seed(number), VideoFormat::P01010le, 64, 48)
}

fn bytes(picture: &Picture) -> Vec<u8> {
    picture.planes.concat().concat()
}

fn harness_in(context: &gst::Context, chain: &str, caps: gst::Caps) -> Harness {
    let bin = gst::parse::bin_from_description(chain, true).unwrap();
    bin.set_context(context);
    let mut harness = Harness::with_element(&bin, Some("sink"), Some("src"));
    harness.set_src_caps(caps);
    harness
}

fn elements_work_in_the_applications_context_and_leave_it_alive(device: &TestDevice) {
    let app = App::new(device);
    for answers_on_the_bus in [false, true] {
        let pipeline = Pipeline::isolated(&format!(
            "{SOURCE} ! hwupload name=up ! hwdownload name=down ! fakesink"
        ));
        let context = app.gst_context();
        if answers_on_the_bus {
            pipeline.bus().unwrap().set_sync_handler(move |_, message| {
                if let gst::MessageView::NeedContext(need) = message.view()
                    && need.context_type() == EXTERNAL_CONTEXT
                {
                    need.src()
                        .and_then(|src| src.downcast_ref::<gst::Element>())
                        .unwrap()
                        .set_context(&context);
                }
                gst::BusSyncReply::Pass
            });
        } else {
            pipeline.set_context(&context);
        }
        pipeline.run().unwrap();
        assert_eq!(
            [
                pipeline.stat("up", "context"),
                pipeline.stat("down", "context")
            ],
            [app.context; 2]
        );
    }
    // SAFETY: the memory holds three bytes.
    let bytes = unsafe { app.download(app.upload(&[1, 2, 3]), 3) };
    assert_eq!(bytes, [1, 2, 3]);
}

fn refusal(context: &gst::Context) -> String {
    let pipeline = Pipeline::isolated(&format!("{SOURCE} ! hwupload ! fakesink"));
    pipeline.set_context(context);
    pipeline.run().unwrap_err()
}

fn handles_that_disagree_are_refused(device: &TestDevice) {
    let (app, other) = (App::new(device), App::new(device));
    let mut external = app.external();
    external
        .cuda
        .iter_mut()
        .for_each(|cuda| cuda.stream = other.queue);
    external
        .opencl
        .iter_mut()
        .for_each(|opencl| opencl.queue = other.queue);
    // SAFETY: every handle is alive.
    let error = refusal(&unsafe { external.to_context() });
    assert!(error.contains("belongs to another context"), "{error}");
}

fn a_context_with_missing_or_mistyped_fields_is_refused() {
    for (fields, cause) in [
        ("", "cuda-context or cl-context is missing"),
        ("cuda-stream=5", "cuda-context is missing"),
        ("cl-queue=(guint64)5", "cl-context is missing"),
        ("cl-context=(gint64)5", "cl-device or cl-queue is missing"),
        ("cuda-context=mine", "cuda-context must be an integer"),
    ] {
        let mut context = gst::Context::new(EXTERNAL_CONTEXT, true);
        for (name, value) in format!("fields,{fields}")
            .trim_end_matches(',')
            .parse::<gst::Structure>()
            .unwrap()
            .iter()
        {
            context
                .make_mut()
                .structure_mut()
                .set_value(name, value.clone());
        }
        let error = refusal(&context);
        assert!(error.contains(cause), "{error}");
    }
}

fn an_applications_queue_reads_and_writes_frames(device: &TestDevice) {
    let app = App::new(device);
    let (context, caps) = (app.gst_context(), numbered(0).caps());
    let mut upload = harness_in(&context, "hwupload", caps.clone());
    let mut download = harness_in(
        &context,
        "hwdownload",
        caps_in(caps.clone(), app.api.caps_feature()),
    );
    for number in 0..20 {
        let buffer = upload.push_and_pull(numbered(number).to_buffer()).unwrap();
        let memory = DeviceMemory::of(&buffer).unwrap();
        assert_eq!(
            (memory.api, memory.context, memory.device),
            (app.api, app.context, app.device)
        );
        let replacement = app.upload(&bytes(&numbered(100 + number)));
        // SAFETY: the queue is of the frame's context, and both memories hold `SIZE` bytes.
        unsafe {
            memory.begin_access(app.queue, Access::Write).unwrap();
            assert_eq!(app.download(memory.handle, SIZE), bytes(&numbered(number)));
            app.copy(replacement, memory.handle, SIZE);
            memory.end_access(app.queue, Access::Write).unwrap();
        }
        assert_eq!(
            Picture::read(&download.push_and_pull(buffer).unwrap(), &caps),
            numbered(100 + number)
        );
    }
}

fn a_frame_is_not_reused_before_the_applications_fence(device: &TestDevice) {
    let app = App::new(device);
    let mut upload = harness_in(&app.gst_context(), "hwupload", numbered(0).caps());
    let mut next = |number| {
        let buffer = upload.push_and_pull(numbered(number).to_buffer()).unwrap();
        DeviceMemory::of(&buffer).unwrap().wait().unwrap();
        buffer
    };
    // Allocating can wait for a whole context, so the pool is filled before the gate closes.
    drop([next(0), next(0)]);
    let (kept, buffer) = (app.upload(&[0; SIZE]), next(1));
    let memory = DeviceMemory::of(&buffer).unwrap();
    let (gate, handle) = (app.close_gate(), memory.handle);
    // SAFETY: the queue and the event are of the frame's context, and both memories hold `SIZE`.
    unsafe {
        memory.begin_access(app.queue, Access::Read).unwrap();
        app.copy(handle, kept, SIZE);
        memory.add_fence(app.event(), Access::Read).unwrap();
    }
    drop(buffer);

    assert!((2..20).all(|number| DeviceMemory::of(&next(number)).unwrap().handle != handle));
    gate.open();
    // SAFETY: the memory holds `SIZE` bytes.
    assert_eq!(unsafe { app.download(kept, SIZE) }, bytes(&numbered(1)));
}

/// A buffer of the application's memory, which its queue will fill with `picture` from `source`.
fn lend(
    app: &App,
    element: &gst::Element,
    (source, target): (u64, u64),
    owner: Arc<()>,
) -> gst::Buffer {
    let mut buffer = gst::Buffer::new();
    // SAFETY: both memories hold `SIZE` bytes in the element's context, for as long as it lives.
    unsafe {
        buffer
            .make_mut()
            .append_memory(frame::wrap(element, app.api, target, SIZE, owner).unwrap());
        app.copy(source, target, SIZE);
        DeviceMemory::of(&buffer)
            .unwrap()
            .end_access(app.queue, Access::Write)
            .unwrap();
    }
    buffer
}

fn frames_overlap_in_flight_and_lent_memory_is_given_back(device: &TestDevice) {
    let expected: Vec<_> = (0..3).map(numbered).collect();
    assert_eq!(
        overlap(device, "hwdownload name=element"),
        [expected.clone(), expected]
    );
}

fn tone_mapping_never_waits_for_a_frame_before_the_next(device: &TestDevice) {
    let [one_by_one, overlapped] = overlap(
        device,
        "cltonemap name=element peak-detect=false dither=none",
    );
    assert_eq!(overlapped, one_by_one);
}

/// The results for three frames of lent memory: first one by one, then all enqueued while the
/// application's queue holds up the first.
fn overlap(device: &TestDevice, chain: &str) -> [Vec<Picture>; 2] {
    let app = App::new(device);
    let mut caps = caps_in(numbered(0).caps(), app.api.caps_feature());
    caps.make_mut().set("colorimetry", "bt2100-pq");
    let mut harness = harness_in(&app.gst_context(), chain, caps);
    let (element, owner) = (element_of(&harness, "element"), Arc::new(()));
    let memories = |number| {
        (
            app.upload(&bytes(&numbered(number))),
            app.upload(&[0; SIZE]),
        )
    };
    let [first, second] = [(); 2].map(|()| [0, 1, 2].map(memories));
    let read = |harness: &Harness, buffer: gst::Buffer| {
        Picture::read(&buffer, &harness.sinkpad().unwrap().current_caps().unwrap())
    };
    // This also fills the pools, as allocating can wait for a whole context.
    let buffers = first.map(|pair| {
        harness
            .push_and_pull(lend(&app, &element, pair, owner.clone()))
            .unwrap()
    });
    let one_by_one = buffers.map(|buffer| read(&harness, buffer));

    let gate = app.close_gate();
    for pair in second {
        harness
            .push(lend(&app, &element, pair, owner.clone()))
            .unwrap();
    }
    assert_eq!(
        (stat(&element, "frames"), harness.buffers_in_queue()),
        (6, 0)
    );
    assert_eq!(Arc::strong_count(&owner), 4);

    gate.open();
    let buffers = [(); 3].map(|()| harness.pull().unwrap());
    assert_eq!(Arc::strong_count(&owner), 1);
    [
        one_by_one.to_vec(),
        buffers.map(|buffer| read(&harness, buffer)).to_vec(),
    ]
}

fn a_shared_frame_refuses_write_access(device: &TestDevice) {
    let app = App::new(device);
    let (context, caps) = (app.gst_context(), numbered(0).caps());
    let is_refused = |buffer: &gst::Buffer| {
        let memory = DeviceMemory::of(buffer).unwrap();
        // SAFETY: the queue is of the frame's context.
        unsafe {
            let begun = memory.begin_access(app.queue, Access::Write);
            begun.and_then(|()| memory.end_access(app.queue, Access::Write))
        }
        .is_err()
    };
    let mut upload = harness_in(&context, "hwupload", caps.clone());
    let buffer = upload.push_and_pull(numbered(0).to_buffer()).unwrap();
    let second_reference = buffer.clone();
    assert!(is_refused(&buffer));

    let caps = caps_in(caps, app.api.caps_feature());
    let map = format!("hwmap mode=write derive-device={}", app.api.name());
    let mut map = harness_in(&context, &map, caps);
    let buffer = map.push_and_pull(second_reference).unwrap();
    let _as_a_binding_holds = buffer.clone();
    assert!(!is_refused(&buffer));
    let _other_branch = buffer.copy();
    assert!(is_refused(&buffer));
}

fn a_frame_whose_work_failed_cannot_be_read(device: &TestDevice) {
    let app = App::new(device);
    let (context, caps) = (app.gst_context(), numbered(0).caps());
    let buffer = harness_in(&context, "hwupload", caps.clone())
        .push_and_pull(numbered(0).to_buffer())
        .unwrap();
    let memory = DeviceMemory::of(&buffer).unwrap();
    let event =
        opencl3::event::Event::new(opencl3::event::create_user_event(app.context as _).unwrap());
    // SAFETY: the event is of the frame's context.
    unsafe { memory.add_fence(event.get() as u64, Access::Write).unwrap() };
    opencl3::event::set_user_event_status(event.get(), opencl3::error_codes::CL_OUT_OF_RESOURCES)
        .unwrap();

    assert!(
        memory.wait().is_err() && buffer.map_readable().is_err() && buffer.copy_deep().is_err()
    );
    let mut download = harness_in(
        &context,
        "hwdownload",
        caps_in(caps, app.api.caps_feature()),
    );
    let errors = Errors::watch(&download);
    for _ in 0..3 {
        assert_eq!(download.push(buffer.clone()), Err(gst::FlowError::Error));
    }
    assert_eq!(errors.take().len(), 1);
}

fn the_default_streams_work_and_the_current_context_is_kept(device: &TestDevice) {
    let current = || {
        cudarc::driver::result::ctx::get_current()
            .unwrap()
            .map(|context| context as u64)
    };
    let (mut app, other) = (App::new(device), App::new(device));
    for stream in [0, 1, 2] {
        app.queue = stream;
        let cuda = Some(CudaHandles {
            context: app.context,
            stream,
        });
        // SAFETY: the context outlives the harness.
        let context = unsafe { External { cuda, opencl: None }.to_context() };
        let mut upload = harness_in(&context, "hwupload", numbered(0).caps());
        let mut round_trip = |number| {
            let before = current();
            let buffer = upload.push_and_pull(numbered(number).to_buffer()).unwrap();
            let memory = DeviceMemory::of(&buffer).unwrap();
            // SAFETY: default streams are valid in any context, and the frame holds `SIZE` bytes.
            unsafe {
                memory.begin_access(stream, Access::Read).unwrap();
                assert_eq!(app.download(memory.handle, SIZE), bytes(&numbered(number)));
                memory.end_access(stream, Access::Read).unwrap();
            }
            drop(buffer);
            assert_eq!(current(), before);
        };
        round_trip(1);
        app.in_cuda(|| round_trip(2));
        other.in_cuda(|| round_trip(3));
    }
}
