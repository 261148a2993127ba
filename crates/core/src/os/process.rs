//! Messages on standard error, and the exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::signal;
use crate::text::printable;
use crate::units::Bytes;
use crate::{Error, Result, Status};

static NAME: OnceLock<&str> = OnceLock::new();
static FAILED: AtomicBool = AtomicBool::new(false);
/// Set while standard error would spoil a screen.
static HELD_BACK: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// The whole life of a tool: runs it, reports its error, and ends the process.
pub fn main(name: &'static str, run: fn() -> Result<()>) -> ! {
    NAME.get_or_init(|| name);
    signal::survive_file_size_limit();
    let mut status = Status::Done;
    if let Err(error) = run() {
        warn(&error);
        status = error.status();
    }
    if status == Status::Done && has_reported() {
        status = Status::Failed;
    }
    if let Some(signal) = signal::pending() {
        signal::die_of(signal);
    }
    exit(status as i32)
}

/// Ends this process the way that a command ended.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // A core dump of this process would overwrite the command's.
        let none = Rlimit {
            current: Some(0),
            maximum: Some(0),
        };
        let _ = setrlimit(Resource::Core, none);
        signal::die_of(signal);
        exit(128 + signal);
    }
    exit(status.code().unwrap_or(Status::Failed as i32))
}

/// Skips the libraries' exit handlers, which would wait for a call that hangs.
/// No output is lost: records do not pass through the standard library's buffer.
pub fn exit(code: i32) -> ! {
    signal_hook::low_level::exit(code)
}

pub fn tool_name() -> &'static str {
    NAME.get().unwrap_or(&"gputools")
}

/// Writes one line on standard error. The exit status stays as it is.
pub fn warn(message: impl Display) {
    let message = message.to_string();
    if let Ok(Some(held)) = HELD_BACK.lock().as_deref_mut() {
        held.drain(..held.len().saturating_sub(19));
        return held.extend((!message.is_empty()).then_some(message));
    }
    if !message.is_empty() {
        let line = format!("{}: {}\n", tool_name(), printable(&message));
        // There is nowhere left to report a failure of this.
        drop(io::stderr().write_all(line.as_bytes()));
    }
}

/// While this value lives, messages are held back. The last twenty are printed when it is dropped.
pub struct HeldMessages(());

impl HeldMessages {
    pub fn start() -> Self {
        drop(HELD_BACK.lock().map(|mut held| *held = Some(Vec::new())));
        Self(())
    }

    pub fn latest(&self) -> Option<String> {
        HELD_BACK.lock().ok()?.as_ref()?.last().cloned()
    }
}

impl Drop for HeldMessages {
    fn drop(&mut self) {
        let held = HELD_BACK.lock().ok().and_then(|mut held| held.take());
        held.into_iter().flatten().for_each(warn);
    }
}

/// Reports a failure that the tool outlives. It can no longer end with status 0.
pub fn report(error: &Error) {
    FAILED.store(true, Ordering::Relaxed);
    warn(error);
}

pub fn has_reported() -> bool {
    FAILED.load(Ordering::Relaxed)
}

pub fn hostname() -> Option<&'static str> {
    static HOST: OnceLock<Option<String>> = OnceLock::new();
    let read = || {
        let system = rustix::system::uname();
        let name = system.nodename().to_string_lossy();
        Some(name.trim().to_owned()).filter(|name| !name.is_empty())
    };
    HOST.get_or_init(read).as_deref()
}

/// The folder for temporary files. An empty TMPDIR counts as unset, as it does for mktemp(1).
pub fn temp_folder() -> PathBuf {
    Some(std::env::temp_dir())
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or("/tmp".into())
}

/// What `ulimit -v` allows, if that is set.
pub fn address_space() -> Option<Bytes> {
    getrlimit(Resource::As).current.map(Bytes)
}
