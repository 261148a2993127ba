//! A scheduler's allocations: a folder with a file for each job, as sm-active(1) describes it.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gputools_core::card::GpuList;
use gputools_core::text::{KeyValue, Scanner, shortened, take_pair};
use gputools_core::{Error, Key, Keys, Role, os};

use crate::gpu::Gpu;

/// Where the hook for Slurm keeps its files.
const USUAL_FOLDER: &str = "/run/gputools-jobs";
const MOST_BYTES: u64 = 64 << 10;
/// A bad file is reported only after this time, as it may be in the middle of being written.
const TIME_TO_WRITE: Duration = Duration::from_millis(80);

/// The GPUs that a scheduler has given to one job.
#[derive(PartialEq)]
pub struct Allocation {
    pub(crate) gpus: GpuList,
    /// The other pairs of its file.
    names: BTreeMap<String, String>,
}

impl Allocation {
    /// The keys that a file can give.
    pub const KEYS: Keys = Keys::in_roles(&[Role::Allocation])
        .with(Key::User)
        .with(Key::Job);

    /// Empty if its file lacks the key.
    pub fn name(&self, key: Key) -> &str {
        self.names.get(key.name()).map_or("", |name| name)
    }

    /// Whether the job has this GPU. The call may hang.
    pub fn has(&self, gpu: &Gpu) -> bool {
        gpu.is_in(&self.gpus, gpu.pci().ok().flatten())
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut pairs = Scanner::new(text.trim_start_matches('\u{feff}').trim());
        let mut names = BTreeMap::new();
        while let rest = pairs.rest()
            && !rest.is_empty()
        {
            let Some(KeyValue { key, value, .. }) = take_pair(&mut pairs) else {
                let rest = shortened(rest, 40);
                return Err(format!(
                    "'{rest}' is not KEY=VALUE, or a quote is not closed"
                ));
            };
            if names
                .insert(key.to_lowercase(), String::from(value))
                .is_some()
            {
                let key = shortened(&key, 40);
                return Err(format!("{key} comes twice; a file is for one job"));
            }
        }
        let gpus = names.remove("gpus").unwrap_or_default();
        if gpus.is_empty() || names.get("job").is_none_or(String::is_empty) {
            return Err("it needs gpus=LIST and job=NAME".into());
        }
        let gpus: GpuList = gpus.parse().map_err(|why| format!("gpus is {why}"))?;
        if !gpus.holds_for_all_programs() {
            return Err(
                "each program has its own CUDA and OpenCL numbers; name the GPUs by UUID".into(),
            );
        }
        Ok(Self { gpus, names })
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

pub struct JobFolder {
    path: PathBuf,
    /// Whether the user has named it. Otherwise its faults are not theirs to hear of.
    is_named: bool,
    files: BTreeMap<PathBuf, JobFile>,
    is_failing: bool,
}

impl JobFolder {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            files: BTreeMap::new(),
            is_named: true,
            is_failing: false,
        }
    }

    /// The hook's folder, if there is one that this user may read.
    pub fn usual() -> Option<Self> {
        fs::read_dir(USUAL_FOLDER).ok()?;
        Some(Self {
            is_named: false,
            ..Self::new(USUAL_FOLDER.into())
        })
    }

    /// The allocations now, or `None` if the folder cannot be read. Each fault is reported once.
    /// `fault` tells why an allocation does not fit this machine's GPUs; it is then left out.
    pub fn read(
        &mut self,
        fault: impl Fn(&Allocation) -> Option<String>,
    ) -> Option<Vec<Arc<Allocation>>> {
        let listed = self.list();
        if let (Err(error), false) = (&listed, self.is_failing || !self.is_named) {
            let option = format!("--jobs '{}'", self.path.display());
            os::report(&Error::io(option, error));
        }
        self.is_failing = listed.is_err();
        listed.ok()?;
        let mut jobs = Vec::new();
        for (path, file) in &mut self.files {
            let check = |job: Arc<Allocation>| {
                fault(&job).map_or(Ok(job), |why| Err(Error::failed(why).about(path.display())))
            };
            let is_written = |read: &mut Instant| read.elapsed() >= TIME_TO_WRITE;
            let is_due = file.unchecked.take_if(is_written).is_some();
            match file.content.clone().and_then(check) {
                Ok(job) => jobs.push(job),
                Err(error) if is_due && self.is_named => os::report(&error),
                Err(_) => {}
            }
        }
        Some(jobs)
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
            if let [b'.', ..] | [.., b'~'] = entry.file_name().as_encoded_bytes() {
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
