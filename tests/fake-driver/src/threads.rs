//! With the library preloaded, a machine can count its threads, and run out of them.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::profile::{machine, tally};

const EAGAIN: i32 = 11;
const RTLD_NEXT: isize = -1;

type Create = unsafe extern "C" fn(usize, usize, usize, usize) -> i32;

unsafe extern "C" {
    fn dlsym(library: isize, name: *const c_char) -> *const c_void;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: usize,
    attributes: usize,
    start: usize,
    argument: usize,
) -> i32 {
    static STARTED: AtomicU32 = AtomicU32::new(0);
    if STARTED.fetch_add(1, Ordering::Relaxed) >= machine().or("threads", u32::MAX) {
        return EAGAIN;
    }
    tally("pthread_create");
    unsafe {
        let create: Create = std::mem::transmute(dlsym(RTLD_NEXT, c"pthread_create".as_ptr()));
        create(thread, attributes, start, argument)
    }
}
