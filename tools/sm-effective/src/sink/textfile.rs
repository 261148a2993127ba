//! `--textfile`: the latest readings in a file for node_exporter.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gputools_core::{Error, Result, os};
use gputools_log::{Pause, Record, Rejection, Sink};
use gputools_stats::Latest;

use super::prometheus;

/// A burst of lines is written once, but no reading waits longer than a second.
const END_OF_BURST: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub struct Textfile {
    path: PathBuf,
    pub latest: Latest,
    changed: bool,
    failing: bool,
    start: Instant,
    written: Instant,
    /// How many GPUs the file has.
    shown: usize,
}

impl Textfile {
    pub fn new(path: &Path) -> Result<Self> {
        let name = format!("--textfile '{}'", path.display());
        // Links are resolved, so that replacing the file does not replace a link to it.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        if let Ok(metadata) = path.metadata()
            && !(metadata.is_file()
                && holds_metrics(&path).map_err(|error| Error::io(&name, &error))?)
        {
            return Err(
                Error::usage("it is not a file of metrics, and is not replaced").about(name),
            );
        }
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        if let Some(Err(error)) = folder.map(Path::metadata) {
            return Err(Error::io(name, &error));
        }
        Ok(Self {
            failing: false,
            path,
            latest: Latest::default(),
            changed: false,
            start: Instant::now(),
            written: Instant::now(),
            shown: 0,
        })
    }

    /// A reader sees the old file or the new one. node_exporter reads only `*.prom`.
    fn replace(&mut self) -> io::Result<()> {
        self.latest.flush().map_err(io::Error::other)?;
        let mut draft = tempfile::Builder::new()
            .suffix(".tmp")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(self.path.parent().unwrap_or(&self.path))?;
        draft.write_all((prometheus::lines(&self.latest.fresh()).join("\n") + "\n").as_bytes())?;
        if let Ok(old) = self.path.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        Ok(draft.persist(&self.path).map(drop)?)
    }

    pub fn put(&mut self, record: &Record<'_>) -> Result<(), Rejection> {
        self.changed = true;
        self.latest.put(record)
    }

    pub fn pause(&mut self, pause: Pause<'_>) {
        if self.changed && (self.written.elapsed() >= LONGEST_DELAY || pause.lasts(END_OF_BURST)) {
            self.write();
        }
        // While the input is silent, GPUs leave the file.
        while !self.changed && self.shown > 0 && pause.lasts(LOOK_EVERY) && !pause.is_over() {
            self.latest.set_clock(self.start.elapsed());
            self.changed = self.latest.fresh().len() != self.shown;
            self.write();
        }
        self.latest.set_clock(self.start.elapsed());
    }

    pub fn write(&mut self) {
        if std::mem::take(&mut self.changed) {
            // A disk that is full for a while must not end the pipeline for good.
            let failure = self.replace().err();
            if let (Some(error), false) = (&failure, self.failing) {
                os::report(&Error::io(
                    format_args!("cannot write {}", self.path.display()),
                    error,
                ));
            }
            self.failing = failure.is_some();
            (self.written, self.shown) = (Instant::now(), self.latest.fresh().len());
        }
    }
}

/// Whether the file may be replaced. `--textfile gpu.log` is an easy slip, and must not destroy the log.
fn holds_metrics(path: &Path) -> io::Result<bool> {
    let mut first = Vec::new();
    BufReader::new(File::open(path)?.take(100)).read_until(b'\n', &mut first)?;
    let by_name = path
        .extension()
        .is_some_and(|extension| extension == "prom");
    Ok(by_name || first.is_empty() || first.starts_with(b"# HELP gputools_"))
}
