//! Measures on a thread of its own, so that no driver can hold the command up.

use std::io::{self, PipeWriter};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use gputools_core::record::Writer;
use gputools_core::{Error, Result, os};
use gputools_gpu::{Gpu, task};

use crate::follower::{Follower, Found, PROMPT, Settings, SoFar};
use crate::usage::{Hold, Usage};

/// How long the driver may take once the command has ended.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// The measuring thread ends when the pipe is closed.
pub struct Measurement(Result<(PipeWriter, Receiver<Result<Found>>)>, SoFar);

impl Measurement {
    pub fn start(settings: Settings, log: Option<Writer>) -> Self {
        let (began, so_far) = (Instant::now(), SoFar::default());
        let start = |so_far| {
            let pipe = io::pipe().map_err(|error| Error::io("cannot start a thread", &error));
            let (ended, running) = pipe?;
            let measure = move || Follower::open(settings, log, so_far)?.run(began, &ended);
            Ok((running, task::start(measure)?))
        };
        Self(start(so_far.clone()), so_far)
    }

    /// Gives the usage of each GPU, and warns of anything doubtful. If nothing is known, it gives one
    /// usage with no GPU.
    pub fn finish(self) -> Vec<Usage> {
        let end = Instant::now();
        let result = self.0.and_then(|(running, results)| {
            drop(running);
            let hung = |_| Error::failed("no answer from the driver; look for Xid errors in dmesg");
            results.recv_timeout(LAST_WAIT).map_err(hung)?
        });
        result.map(chosen).unwrap_or_else(|error| {
            os::warn(error);
            let so_far = self.1.lock().ok().and_then(|mut so_far| so_far.take());
            let (mut found, until) = so_far.unwrap_or((Found::default(), end));
            found.usages.retain(|usage| usage.hold > Hold::No);
            for usage in &mut found.usages {
                usage.missed += end - until;
            }
            match found.usages.is_empty() {
                true => vec![Usage::default()],
                false => chosen(found),
            }
        })
    }
}

/// The GPUs that the command held, or all GPUs if that cannot be known.
fn chosen(found: Found) -> Vec<Usage> {
    let mut usages = found.usages;
    let lateness = found.unwatched.map(|span| {
        format!(
            "the first {:.1} s went unmeasured, as the driver was slow to start or the job was stopped",
            span.as_secs_f64()
        )
    });
    match usages.iter().map(|usage| usage.hold).max() {
        Some(Hold::Perhaps) => {
            os::warn("cannot tell which processes hold the GPUs, so the figures are of all that do")
        }
        Some(Hold::Yes) => {
            usages.retain(|usage| usage.hold == Hold::Yes);
            if let Some(lateness) = lateness.filter(|_| usages.iter().any(Usage::misses_much)) {
                os::warn(format_args!("{lateness}; the command held a GPU by then"));
            }
        }
        _ => {
            let lead =
                lateness.map_or_else(String::new, |lateness| format!("{lateness}; after that, "));
            let watched = usages.iter().flat_map(|usage| &usage.gpu);
            let watched: Vec<_> = watched.map(|gpu| gpu.label().to_string()).collect();
            os::warn(format_args!(
                "{lead}the command held no GPU (watched: {}), or did so in a process that is not its descendant",
                watched.join(",")
            ));
            usages.clear();
        }
    }
    for usage in &usages {
        let Some(gpu) = usage.gpu.as_ref().map(Gpu::label) else {
            continue;
        };
        if let Some(lack) = &usage.lack {
            os::warn(format_args!("GPU {gpu} has no figures of SMs: {lack}"));
        }
        if usage.unsure > PROMPT {
            os::warn(format_args!(
                "GPU {gpu}: the driver listed no processes for {:.1} s, in which it is taken to be held",
                usage.unsure.as_secs_f64()
            ));
        }
        if let Some(count @ 1..) = usage.others() {
            let noun = if count == 1 { "process" } else { "processes" };
            os::warn(format_args!(
                "GPU {gpu}: the figures include the work of {count} other {noun}"
            ));
        }
    }
    usages
}
