use std::fs::File;

use super::*;
use crate::device::stand_in::{self, Refusal};
use crate::device::{Api, DeviceSet};

/// An element's staging frames and its output frames come from one pool.
#[test]
fn two_sizes_in_turn_both_stay_in_the_pool() {
    let pool = Pool::new(Residence::Heap);
    for size in [100, 200, 100, 200] {
        pool.take(size).unwrap();
    }
    assert_eq!(pool.spares.lock().len(), 2);
}

const LIMIT: usize = 256;

/// For tests that need a known number of free descriptors.
fn alone() -> parking_lot::MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    gst::init().unwrap();
    let limit = libc::rlimit {
        rlim_cur: LIMIT as _,
        rlim_max: LIMIT as _,
    };
    // SAFETY: the struct is live.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
    TURN.lock()
}

fn open_files(count: usize) -> Vec<File> {
    Vec::from_iter((0..count).map_while(|_| File::open("/dev/null").ok()))
}

/// Both of a GPU's devices, with the one for `api` first.
fn pair(api: Api, refusal: Refusal) -> [Arc<Device>; 2] {
    let set = DeviceSet::default();
    let mut devices = Api::ALL.map(|api| stand_in::device(&set, api, refusal));
    devices.rotate_left(api as usize);
    devices
}

/// Whether the next frame of `pool`, which must suit `maker`, reaches `user` without a copy.
fn shares(pool: &Arc<Pool>, [maker, user]: &[Arc<Device>; 2]) -> bool {
    let frame = pool.take(100).unwrap();
    assert!(frame.buffer(maker).unwrap().is_some());
    frame.buffer(user).unwrap().is_some()
}

#[test]
fn frames_are_shared_below_three_quarters_of_the_descriptors_and_again_afterwards() {
    let _alone = alone();
    for api in Api::ALL {
        let devices = pair(api, Refusal::Nothing);
        let pool = Pool::new(Residence::Device(devices[0].clone()));
        for (in_use, is_shared) in [
            (LIMIT * 3 / 4, false),
            (LIMIT / 2, true),
            (LIMIT, false),
            (0, true),
            // The last import has stayed with its allocation.
            (LIMIT, true),
        ] {
            let _others = open_files(in_use);
            for _ in 0..3 {
                assert_eq!(shares(&pool, &devices), is_shared, "{api}, {in_use} in use");
            }
        }
        assert!(pool.spares.lock().len() <= 2);
    }
}

#[test]
fn frames_beyond_the_descriptors_leave_some_free_and_spares_give_theirs_back() {
    let _alone = alone();
    for api in Api::ALL {
        let devices = pair(api, Refusal::Nothing);
        let pool = Pool::new(Residence::Device(devices[0].clone()));
        let held = Vec::from_iter((0..2 * LIMIT).map(|_| pool.take(100).unwrap()));
        let is_shared = |frame: &&Arc<Block>| frame.buffer(&devices[1]).unwrap().is_some();
        assert!(held.iter().filter(is_shared).count() > LIMIT * 5 / 8);
        assert!(open_files(LIMIT).len() > LIMIT / 5);
        drop(held);
        assert!(open_files(LIMIT).len() > LIMIT * 2 / 5);
        assert!(shares(&pool, &devices), "{api}");
    }
}

#[test]
fn an_exporter_that_joins_late_allocates_the_next_frame() {
    let (_alone, set) = (alone(), DeviceSet::default());
    let opencl = stand_in::device(&set, Api::OpenCl, Refusal::Nothing);
    let pool = Pool::new(Residence::Device(opencl.clone()));
    drop([(); 3].map(|()| pool.take(100).unwrap()));
    let cuda = stand_in::device(&set, Api::Cuda, Refusal::Nothing);
    assert!(shares(&pool, &[opencl, cuda]));
}

#[test]
fn frames_that_a_driver_refuses_to_share_are_still_made_and_recycled() {
    let _alone = alone();
    for api in Api::ALL {
        for refusal in [Refusal::Export, Refusal::Import] {
            let devices = pair(api, refusal);
            let pool = Pool::new(Residence::Device(devices[0].clone()));
            assert!((0..3).all(|_| !shares(&pool, &devices)));
            assert_eq!(pool.spares.lock().len(), 1);
        }
    }
}
