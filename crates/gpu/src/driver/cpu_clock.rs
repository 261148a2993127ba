//! The CPU clock of any process. /proc counts that time only in steps of 10 ms.

use std::time::Duration;

/// `None` if there is no such process.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    let (mut clock, mut time) = (
        0,
        libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        },
    );
    // SAFETY: each call writes one value, through a pointer to a live one.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid.try_into().ok()?, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
