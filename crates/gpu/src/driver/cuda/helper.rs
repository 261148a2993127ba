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
use std::sync::atomic::{AtomicBool, Ordering};

use gputools_core::card::Uuid;
use gputools_core::units::Bytes;
use gputools_core::{Error, Result, Status};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::environment::{loader_words, path_without_stubs};
use super::{Attribute, Context, Device, Facts, MPS_FOLDER, NO_MPS_FOLDER, VISIBLE_DEVICES};

/// The environment variable that tells a helper which question to answer.
const HELPER: &str = "GPUTOOLS_CUDA_QUERY";

static HAS_HELPER: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
enum Question {
    Facts = 1,
    Sms,
    SmsAndMemory,
}

impl Facts {
    /// Asks a helper that is outside MPS, and is shown only the device with this
    /// UUID, if there is one. `None` unless it finds exactly one device.
    pub fn from_helper(uuid: Option<&Uuid>) -> Result<Option<Self>> {
        let variables = uuid.map(|uuid| (VISIBLE_DEVICES, uuid.to_string().into()));
        let variables = variables
            .into_iter()
            .chain([(MPS_FOLDER, NO_MPS_FOLDER.into())]);
        ask(Question::Facts, variables, |answer| {
            let mut parts = answer.splitn(3, ' ');
            Some(Self {
                memory: Bytes(parts.next()?.parse().ok()?),
                attributes: parts
                    .next()?
                    .split(',')
                    .map(|value| value.parse().ok())
                    .collect(),
                name: parts.next()?.into(),
            })
        })
    }

    fn tell(device: &Device) -> Result<String> {
        let facts = Self::of(device)?;
        let number = |value: &Option<u32>| value.map_or("-".into(), |value| value.to_string());
        let attributes: Vec<String> = facts.attributes.iter().map(number).collect();
        Ok(format!(
            "{} {} {}",
            facts.memory.0,
            attributes.join(","),
            facts.name
        ))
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
        let question = if with_memory {
            Question::SmsAndMemory
        } else {
            Question::Sms
        };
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
        let free = with_memory
            .then(|| Context::open(*device)?.free_memory())
            .transpose()?;
        Ok(format!(
            "{sms} {}",
            free.map_or("-".into(), |free| free.0.to_string())
        ))
    }
}

/// False in a program whose `main` has not offered [`serve_as_helper`].
pub fn has_helper() -> bool {
    HAS_HELPER.load(Ordering::Relaxed)
}

/// Does the helper's work if this process was started as one, and tells whether it was.
pub fn serve_as_helper() -> bool {
    HAS_HELPER.store(true, Ordering::Relaxed);
    let Some(question) = env::var_os(HELPER) else {
        return false;
    };
    // A helper that hangs must not outlive the tool that has given up on it.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    let is = |other: Question| question == *(other as u8).to_string();
    let answer = super::devices().and_then(|devices| match devices {
        [device] if is(Question::Facts) => Facts::tell(device).map(Some),
        [device] => Share::tell(device, is(Question::SmsAndMemory)).map(Some),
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
    question: Question,
    variables: impl Iterator<Item = (&'static str, OsString)>,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let mut helper = Command::new("/proc/self/exe");
    let program = loader_words().into_iter().chain(env::args_os().take(1));
    helper
        .arg0("gputools-cuda-query")
        .args(program.skip(1))
        .env(HELPER, (question as u8).to_string())
        .envs(path_without_stubs().map(|path| ("LD_LIBRARY_PATH", path)))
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
    match line
        .strip_suffix('\n')
        .and_then(|line| line.split_once(' '))
    {
        Some(("answer", answer)) => parse(answer).map(Some).ok_or_else(crashed),
        Some(("none", _)) => Ok(None),
        Some(("unavailable", why)) => Err(Error::unavailable(why)),
        Some(("failed", why)) => Err(Error::failed(why)),
        _ => Err(crashed()),
    }
}
