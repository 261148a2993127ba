//! `--once`: a file that remembers when each holder was printed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use gputools_core::{Error, Result};
use gputools_stats::idleness::{Holder, Spell};
use tempfile::NamedTempFile;

/// A holder that has not been listed for so many milliseconds is forgotten. It may only have lacked readings until then.
const REMEMBERED: u64 = 30 * 86_400_000;

pub struct Printed {
    path: PathBuf,
    /// The next file. It is made first, so that nothing is printed that could not be remembered.
    draft: NamedTempFile,
    /// For each holder, when it was printed and when it was last listed.
    times: BTreeMap<String, (u64, u64)>,
}

fn key(spell: &Spell) -> String {
    match (&spell.holder, spell.gpus.first().map(|gpu| gpu.device())) {
        (Holder::User(user, _), Some(gpu)) => format!(
            "user {user} {} {}",
            gpu.host,
            if gpu.gpu.is_empty() {
                gpu.uuid
            } else {
                gpu.gpu
            }
        ),
        (Holder::Pod(pod, Some(namespace)), _) => format!("pod {namespace}/{pod}"),
        (holder, _) => format!("{} {}", holder.name().0.name(), holder.name().1),
    }
}

fn failure(path: &Path, error: &io::Error) -> Error {
    Error::io(format_args!("--once {}", path.display()), error)
}

impl Printed {
    /// A file with anything else in it is refused, as `--once gpu.log` is an easy slip.
    pub fn load(path: PathBuf) -> Result<Self> {
        let path = path.canonicalize().unwrap_or(path);
        let foreign = || {
            Error::usage(format!(
                "--once {}: gpu-idle has not written this file, and does not replace it",
                path.display()
            ))
        };
        let times = match path.metadata() {
            Ok(file) if !file.is_file() => return Err(foreign()),
            Ok(file) if file.len() > 0 => {
                let file = File::open(&path).map_err(|error| failure(&path, &error))?;
                serde_json::from_reader(BufReader::new(file)).map_err(|_| foreign())?
            }
            _ => BTreeMap::new(),
        };
        let folder = path.parent().unwrap_or(&path);
        let draft =
            NamedTempFile::new_in(folder).map_err(|error| failure(&path, &error.kind().into()))?;
        Ok(Self { path, draft, times })
    }

    /// Whether a spell has begun since its holder was printed. If so, it counts as printed `now`.
    pub fn is_news(&mut self, spell: &Spell, now: u64) -> bool {
        let (printed, listed) = self.times.entry(key(spell)).or_default();
        let is_news = spell.since >= *printed;
        (*printed, *listed) = (if is_news { now } else { *printed }, now);
        is_news
    }

    pub fn save(mut self, now: u64) -> Result<()> {
        self.times
            .retain(|_, (_, listed)| listed.saturating_add(REMEMBERED) > now);
        let write = || {
            writeln!(self.draft, "{}", serde_json::to_string(&self.times)?)?;
            Ok(self.draft.persist(&self.path).map(drop)?)
        };
        write().map_err(|error| failure(&self.path, &error))
    }
}
