//! Asks CUDA in a process of its own.
//!
//! CUDA reads its environment once, when it starts, and changing the environment
//! beside other threads is unsound. So to start one GPU alone, to reach any MIG
//! device, or to see into or past an MPS limit, the tool runs itself as a helper.

use std::env;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use gputools_core::card::Uuid;
use gputools_core::units::Bytes;
use gputools_core::{Error, Result, Status};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::environment::{LIBRARY_PATH, loader_words, path_without_stubs};
use super::{Attribute, Context, Device, Facts, MPS_FOLDER, NO_MPS_FOLDER, VISIBLE_DEVICES};

/// The environment variable that tells a helper which question to answer.
const HELPER: &str = "GPUTOOLS_CUDA_QUERY";

const FACTS: &str = "facts";
const SMS: &str = "sms";
const SMS_AND_MEMORY: &str = "sms,memory";

impl Facts {
    /// Asks a helper that is outside MPS, and is shown only the device with this
    /// UUID, if there is one. `None` unless it finds exactly one device.
    pub fn from_helper(uuid: Option<&Uuid>) -> Result<Option<Self>> {
        let variables = uuid.map(|uuid| (VISIBLE_DEVICES, uuid.to_string().into()));
        let variables = variables
            .into_iter()
            .chain([(MPS_FOLDER, NO_MPS_FOLDER.into())]);
        ask(FACTS, variables, |answer| {
            let mut parts = answer.splitn(3, ' ');
            let (memory, attributes) = (parts.next()?, parts.next()?.split(','));
            Some(Self {
                memory: Bytes(memory.parse().ok()?),
                attributes: attributes.map(|value| value.parse().ok()).collect(),
                name: parts.next()?.into(),
            })
        })
    }

    fn tell(device: &Device) -> Result<String> {
        let facts = Self::of(device)?;
        let number = |value: &Option<u32>| value.map_or("-".into(), |value| value.to_string());
        let attributes: Vec<String> = facts.attributes.iter().map(number).collect();
        let (memory, attributes) = (facts.memory.0, attributes.join(","));
        Ok(format!("{memory} {attributes} {}", facts.name))
    }
}

/// What a process gets of a GPU.
pub struct Share {
    pub sms: u32,
    /// The memory that is free once the process has its context.
    pub free_memory: Option<Bytes>,
}

impl Share {
    /// The share that a process with these `variables` gets. They must show it one GPU. With
    /// `with_memory`, the helper has to make a context.
    pub fn under(variables: Vec<(&'static str, OsString)>, with_memory: bool) -> Result<Self> {
        let question = if with_memory { SMS_AND_MEMORY } else { SMS };
        let share = ask(question, variables.into_iter(), |answer| {
            let (sms, memory) = answer.split_once(' ')?;
            Some(Self {
                sms: sms.parse().ok()?,
                free_memory: memory.parse().ok().map(Bytes),
            })
        });
        share?.ok_or_else(|| Error::unavailable("CUDA does not show this GPU alone"))
    }

    fn tell(device: &Device, with_memory: bool) -> Result<String> {
        let sms = device
            .attribute(Attribute::Sms)?
            .ok_or_else(|| Error::unavailable("CUDA has no SM count for it"))?;
        let free = match with_memory {
            true => Context::open(*device)?.free_memory()?.0.to_string(),
            false => "-".into(),
        };
        Ok(format!("{sms} {free}"))
    }
}

/// Does the helper's work if this process was started as one, and tells whether it was.
pub fn serve_as_helper() -> bool {
    let Some(question) = env::var_os(HELPER) else {
        return false;
    };
    // A helper that hangs must not outlive the tool that has given up on it.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    let answer = super::devices().and_then(|devices| match devices {
        [device] if question == FACTS => Facts::tell(device).map(Some),
        [device] => Share::tell(device, question == SMS_AND_MEMORY).map(Some),
        _ => Ok(None),
    });
    let line = match answer {
        Ok(Some(answer)) => format!("answer {answer}"),
        Ok(None) => "none ".into(),
        Err(error) if error.status() == Status::Unavailable => format!("unavailable {error}"),
        Err(error) => format!("failed {error}"),
    };
    // A failed write needs no handling here: the tool treats an incomplete answer as a failure.
    drop(writeln!(io::stdout(), "{line}"));
    true
}

/// `None` unless the helper finds exactly one device.
fn ask<T>(
    question: &str,
    variables: impl Iterator<Item = (&'static str, OsString)>,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let mut helper = Command::new("/proc/self/exe");
    let program = loader_words().into_iter().chain(env::args_os().take(1));
    helper
        .arg0("gputools-cuda-query")
        .args(program.skip(1))
        .env(HELPER, question)
        .envs(path_without_stubs().map(|path| (LIBRARY_PATH, path)))
        .envs(variables)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut line = String::new();
    let asked = helper.spawn().and_then(|mut helper| {
        let read = helper
            .stdout
            .take()
            .map(|mut pipe| pipe.read_to_string(&mut line));
        // The helper's exit status is not needed, and there is none if SIGCHLD is ignored.
        drop(helper.wait());
        read.transpose()
    });
    asked.map_err(|error| Error::io("cannot start a process to ask CUDA", &error))?;
    let crashed = || Error::failed("CUDA crashed; see dmesg");
    match line.strip_suffix('\n').ok_or_else(crashed)?.split_once(' ') {
        Some(("answer", answer)) => parse(answer).map(Some).ok_or_else(crashed),
        Some(("none", _)) => Ok(None),
        Some(("unavailable", why)) => Err(Error::unavailable(why)),
        Some(("failed", why)) => Err(Error::failed(why)),
        _ => Err(crashed()),
    }
}
