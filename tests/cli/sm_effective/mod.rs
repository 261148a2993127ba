mod columns;
mod counts;
mod files;
mod layouts;
mod limits;
mod long_logs;
mod monitors;
mod prefixes;
mod prometheus;
mod properties;
mod summary;

use crate::support::{Machine, Outcome};

/// Runs sm-effective on `input`, on a machine with no driver. It is read from a
/// file, so that no delay on a busy machine can make it seem live.
fn filter(input: impl AsRef<[u8]>, options: &str) -> Outcome {
    Machine::without_driver()
        .file("input", input)
        .run(&format!("<input sm-effective {options}"))
}

/// A line as sm-active writes it, at so many seconds after 10:00.
fn record(seconds: u32, host: &str, gpu: u32, active: &str) -> String {
    let (hour, minute, second) = (10 + seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!(
        "time=2026-12-25T{hour:02}:{minute:02}:{second:02}.000Z host={host} gpu={gpu} window=1.000 sms=132 active={active}\n"
    )
}
