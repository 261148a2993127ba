//! A scheduler's allocations: a folder with a file for each job, as sm-active(1) describes it.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gputools_core::card::GpuList;
use gputools_core::text::shortened;
use gputools_core::{Error, os};

const MOST_BYTES: u64 = 64 << 10;
/// A bad file is reported only after this time, as it may be in the middle of being written.
const TIME_TO_WRITE: Duration = Duration::from_millis(80);

/// The GPUs that a scheduler has given to one job. A name that its file lacks is empty.
#[derive(PartialEq)]
pub struct Allocation {
    pub(crate) gpus: GpuList,
    pub job: String,
    pub user: String,
    pub account: String,
    pub partition: String,
    pub array: String,
    pub task: String,
}

/// The words of logfmt, without their quotes. `None` if a quote is not closed.
fn words(text: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut letters = text.chars().chain([' ']);
    while let Some(letter) = letters.next() {
        match letter {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => word.push(letters.next()?),
            _ if letter.is_whitespace() && !is_quoted => words.push(std::mem::take(&mut word)),
            _ => word.push(letter),
        }
    }
    words.retain(|word| !word.is_empty());
    (!is_quoted).then_some(words)
}

impl Allocation {
    fn parse(text: &str) -> Result<Self, String> {
        let mut values = BTreeMap::new();
        for word in words(text.trim_start_matches('\u{feff}')).ok_or("a quote is not closed")? {
            let (key, value) = word
                .split_once('=')
                .ok_or_else(|| format!("'{}' is not KEY=VALUE", shortened(&word, 40)))?;
            if values
                .insert(key.to_lowercase(), value.to_owned())
                .is_some()
            {
                return Err(format!(
                    "{} comes twice; a file is for one job",
                    shortened(key, 40)
                ));
            }
        }
        let mut take = |key| values.remove(key).unwrap_or_default();
        let (gpus, job) = (take("gpus"), take("job"));
        if gpus.is_empty() || job.is_empty() {
            return Err("it needs gpus=LIST and job=NAME".into());
        }
        let gpus: GpuList = gpus.parse().map_err(|why| format!("gpus is {why}"))?;
        if !gpus.holds_for_all_programs() {
            return Err(
                "each program has its own CUDA and OpenCL numbers; name the GPUs by UUID".into(),
            );
        }
        Ok(Self {
            gpus,
            job,
            user: take("user"),
            account: take("account"),
            partition: take("partition"),
            array: take("array"),
            task: take("task"),
        })
    }

    /// `None` if the file has gone meanwhile.
    fn read(path: &Path) -> Option<Result<Self, Error>> {
        let (mut bytes, name) = (Vec::new(), path.display());
        match os::open_input(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => Some(Err(Error::io(name, &error))),
            Ok(_) => Some(
                Self::parse(&String::from_utf8_lossy(&bytes))
                    .map_err(|why| Error::failed(why).about(name)),
            ),
        }
    }
}

struct JobFile {
    /// The file's metadata that changes when it is written again.
    stamp: (u64, u64, i64, i64),
    content: Result<Arc<Allocation>, Error>,
    /// When it was read, until it has been checked for faults.
    unchecked: Option<Instant>,
}

fn stamp(file: &Metadata) -> (u64, u64, i64, i64) {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

pub(crate) struct JobFolder {
    path: PathBuf,
    files: BTreeMap<PathBuf, JobFile>,
    is_failing: bool,
}

impl JobFolder {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            files: BTreeMap::new(),
            is_failing: false,
        }
    }

    /// The allocations now, or `None` if the folder cannot be read. Each fault is reported once.
    /// `is_here` tells whether an allocation may be of this machine's GPUs.
    pub fn read(&mut self, is_here: impl Fn(&Allocation) -> bool) -> Option<Vec<Arc<Allocation>>> {
        let listed = self.list();
        if let (Err(error), false) = (&listed, self.is_failing) {
            os::report(&Error::io(
                format_args!("--jobs '{}'", self.path.display()),
                error,
            ));
        }
        self.is_failing = listed.is_err();
        listed.ok()?;
        for (path, file) in &mut self.files {
            if file
                .unchecked
                .take_if(|read| read.elapsed() >= TIME_TO_WRITE)
                .is_some()
            {
                match &file.content {
                    Err(error) => os::report(error),
                    Ok(job) if is_here(job) => {}
                    Ok(_) => os::report(
                        &Error::failed("gpus names no GPU of this machine").about(path.display()),
                    ),
                }
            }
        }
        Some(
            self.files
                .values()
                .filter_map(|file| file.content.clone().ok())
                .collect(),
        )
    }

    /// Reads the files that are new or have changed.
    fn list(&mut self) -> io::Result<()> {
        let entries = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            entries => entries?.collect::<io::Result<_>>()?,
        };
        let mut known = std::mem::take(&mut self.files);
        for entry in entries {
            // Such files are a hook's drafts and an editor's backups.
            if matches!(
                entry.file_name().as_encoded_bytes(),
                [b'.', ..] | [.., b'~']
            ) {
                continue;
            }
            let path = entry.path();
            let stamp = match path.metadata() {
                Ok(file) if file.is_file() => stamp(&file),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                _ => continue,
            };
            let unchanged = known.remove(&path).filter(|file| file.stamp == stamp);
            let file = unchanged.or_else(|| {
                Some(JobFile {
                    content: Allocation::read(&path)?.map(Arc::new),
                    unchecked: Some(Instant::now()),
                    stamp,
                })
            });
            self.files.extend(file.map(|file| (path, file)));
        }
        Ok(())
    }
}
