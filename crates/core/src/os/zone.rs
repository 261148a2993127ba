//! The local time zone, as the C library and so nvidia-smi know it.

use crate::units::Time;

/// The moments at which local clocks showed what UTC clocks show at `shown`,
/// earliest first. There are two in autumn's repeated hour, and none in spring's gap.
pub fn local_moments(shown: Time) -> Vec<Time> {
    const DAY: i64 = 86_400;
    let millis = shown.millis().cast_signed();
    let seconds = millis / 1000;
    let offsets = [seconds - DAY, seconds + DAY]
        .into_iter()
        .flat_map(offset_at);
    let mut moments: Vec<Time> = offsets
        .filter(|&offset| offset_at(seconds - offset) == Some(offset))
        .filter_map(|offset| Time::from_millis((millis - offset * 1000).try_into().ok()?))
        .collect();
    moments.dedup();
    moments
}

/// Seconds east of UTC.
fn offset_at(seconds: libc::time_t) -> Option<i64> {
    // SAFETY: all zeros is a valid tm, and both pointers are to live values.
    unsafe {
        let mut local: libc::tm = std::mem::zeroed();
        let known = !libc::localtime_r(&seconds, &mut local).is_null();
        known.then_some(local.tm_gmtoff)
    }
}
