//! All that CUDA states about one device, asked here or in a process of its own.
//!
//! CUDA reads its environment once, when it starts, and changing the environment
//! beside other threads is unsound. So to start one GPU alone, to reach any MIG
//! device, or to see past an MPS limit, the tool runs itself as a helper.

use std::env;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Signal, set_parent_process_death_signal};

use super::environment::loader_words;
use super::{Attribute, Device, MPS_FOLDER, VISIBLE_DEVICES};
use crate::card::{Capability, Uuid};
use crate::units::Bytes;
use crate::{Error, Result, Status};

/// Set in the helper's environment.
const HELPER: &str = "GPUTOOLS_CUDA_QUERY";

static HAS_HELPER: AtomicBool = AtomicBool::new(false);

pub struct Facts {
    pub name: String,
    pub memory: Bytes,
    /// In the order of [`Attribute::ALL`].
    attributes: Vec<Option<u32>>,
}

/// False in a program whose `main` has not offered [`serve_as_helper`].
pub fn has_helper() -> bool {
    HAS_HELPER.load(Ordering::Relaxed)
}

/// Does the helper's work if this process was started as one, and tells whether it was.
pub fn serve_as_helper() -> bool {
    HAS_HELPER.store(true, Ordering::Relaxed);
    if env::var_os(HELPER).is_none() {
        return false;
    }
    // A helper that hangs must not outlive the tool that has given up on it.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    let facts = super::devices().and_then(|devices| match devices {
        [device] => Facts::of(device).map(Some),
        _ => Ok(None),
    });
    // The tool takes an answer that is cut short for a failure.
    drop(writeln!(io::stdout(), "{}", encode(facts)));
    true
}

impl Facts {
    pub fn of(device: &Device) -> Result<Self> {
        let attributes = Attribute::ALL.iter().map(|&one| device.attribute(one));
        Ok(Self {
            attributes: attributes.collect::<Result<_>>()?,
            memory: device.total_memory()?,
            name: device.name()?,
        })
    }

    /// Asks a helper that is outside MPS, and is shown only the device with this
    /// UUID, if there is one. `None` unless it finds exactly one device.
    pub fn from_helper(uuid: Option<&Uuid>) -> Result<Option<Self>> {
        let mut helper = Command::new("/proc/self/exe");
        let program = loader_words().into_iter().chain(env::args_os().take(1));
        helper
            .arg0("gputools-cuda-query")
            .args(program.skip(1))
            .env(HELPER, "1")
            .envs(uuid.map(|uuid| (VISIBLE_DEVICES, uuid.to_string())))
            .env(MPS_FOLDER, "/dev/null/none")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut answer = String::new();
        let asked = helper.spawn().and_then(|mut helper| {
            let read = helper
                .stdout
                .take()
                .map(|mut pipe| pipe.read_to_string(&mut answer));
            // The answer says it all, and where SIGCHLD is ignored there is no status.
            drop(helper.wait());
            read.transpose()
        });
        asked.map_err(|error| Error::io("cannot start a process to ask CUDA", &error))?;
        decode(&answer).unwrap_or_else(|| Err(Error::failed("CUDA crashed; see dmesg")))
    }

    pub fn attribute(&self, attribute: Attribute) -> Option<u32> {
        *self.attributes.get(attribute as usize)?
    }

    pub fn capability(&self) -> Option<Capability> {
        let major = self.attribute(Attribute::Major)?;
        Capability::new(major, self.attribute(Attribute::Minor)?)
    }
}

fn encode(facts: Result<Option<Facts>>) -> String {
    match facts {
        Ok(Some(facts)) => {
            let number = |value: &Option<u32>| value.map_or("-".into(), |value| value.to_string());
            let attributes: Vec<String> = facts.attributes.iter().map(number).collect();
            format!(
                "facts {} {} {}",
                facts.memory.0,
                attributes.join(","),
                facts.name
            )
        }
        Ok(None) => "none ".into(),
        Err(error) if error.status() == Status::Unavailable => format!("unavailable {error}"),
        Err(error) => format!("failed {error}"),
    }
}

fn decode(answer: &str) -> Option<Result<Option<Facts>>> {
    Some(match answer.strip_suffix('\n')?.split_once(' ')? {
        ("facts", facts) => {
            let mut parts = facts.splitn(3, ' ');
            Ok(Some(Facts {
                memory: Bytes(parts.next()?.parse().ok()?),
                attributes: parts
                    .next()?
                    .split(',')
                    .map(|value| value.parse().ok())
                    .collect(),
                name: parts.next()?.into(),
            }))
        }
        ("none", _) => Ok(None),
        ("unavailable", why) => Err(Error::unavailable(why)),
        ("failed", why) => Err(Error::failed(why)),
        _ => return None,
    })
}
