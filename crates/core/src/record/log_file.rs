//! A file that records are appended to, and that may be rotated meanwhile.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::Output;
use crate::{Error, Result, os};

pub struct LogFile {
    path: PathBuf,
    /// The device and inode of the file that is open.
    opened: Option<(u64, u64)>,
    /// The length of that file when it was last looked at.
    length: u64,
    failing: bool,
}

impl LogFile {
    /// Makes the file if there is none.
    pub fn open(path: PathBuf) -> Result<(Self, Output)> {
        let mut log = Self {
            path,
            opened: None,
            length: 0,
            failing: false,
        };
        let output = log.append()?;
        Ok((log, output))
    }

    /// Whether a log's name stands for standard output.
    pub fn is_stdout(path: &Path) -> bool {
        path.as_os_str() == "-"
    }

    /// For a log that is not followed through rotations.
    pub fn output(path: PathBuf) -> Result<Output> {
        match Self::is_stdout(&path) {
            true => Output::stdout(),
            false => Ok(Self::open(path)?.1),
        }
    }

    /// Has the next call of [`reopened`](Self::reopened) open the file anew, unless it has grown since the last call.
    pub fn start_over_if_unwritten(&mut self) -> bool {
        let has_grown = fs::metadata(&self.path).is_ok_and(|file| file.len() > self.length);
        self.opened.take_if(|_| !has_grown);
        !has_grown
    }

    /// A new output, once the path names another file, or the file has been truncated. If the
    /// file cannot be opened there is one message, and the old output stays in use.
    pub fn reopened(&mut self) -> Option<Output> {
        let named = fs::metadata(&self.path).ok();
        let is_intact = |file: &fs::Metadata| !file.is_file() || file.len() >= self.length.max(1);
        if let Some(file) =
            named.filter(|file| Some(identity(file)) == self.opened && is_intact(file))
        {
            self.length = file.len();
            return None;
        }
        let output = self.append();
        if let (Err(error), false) = (&output, self.failing) {
            os::report(error);
        }
        self.failing = output.is_err();
        output.ok()
    }

    fn append(&mut self) -> Result<Output> {
        let failure =
            |error| Error::io(format_args!("cannot open {}", self.path.display()), &error);
        let file = File::options().append(true).create(true).open(&self.path);
        let file = file.map_err(failure)?;
        drop(end_last_line(&file, &self.path));
        let metadata = file.metadata().map_err(failure)?;
        (self.opened, self.length) = (Some(identity(&metadata)), metadata.len());
        Ok(Output::to_file(file))
    }
}

/// Ends the last line of a log, if a crash has left it unfinished, so that the next record is not glued to it.
fn end_last_line(mut log: &File, path: &Path) -> io::Result<()> {
    let length = log.metadata()?.len();
    let mut end = vec![0; length.min(8192) as usize];
    if end.is_empty() {
        return Ok(());
    }
    let start = length - end.len() as u64;
    File::open(path)?.read_exact_at(&mut end, start)?;
    let mut lines = end.rsplit(|&byte| byte == b'\n');
    match (lines.next(), lines.next()) {
        (Some([]) | None, _) => Ok(()),
        (Some(last), before) if is_cut_in_value(last, before) => log.write_all(b" (cut short)\n"),
        _ => log.write_all(b"\n"),
    }
}

/// Whether a line stops within a value, which would then read as another value: it has fewer fields
/// than the line before it, or a shorter last one. A line that stops within a key is a bad line as it is.
fn is_cut_in_value(line: &[u8], before: Option<&[u8]>) -> bool {
    fn fields(line: &[u8]) -> (usize, &[u8]) {
        let fields = || line.split(|byte| b" ,".contains(byte));
        (fields().count(), fields().next_back().unwrap_or_default())
    }
    let (count, last) = fields(line);
    let is_in_key = line.contains(&b'=') && !last.contains(&b'=');
    let is_shorter =
        |(usual_count, usual): (usize, &[u8])| (count, last.len()) < (usual_count, usual.len());
    !is_in_key && !last.ends_with(b"}") && before.map(fields).is_some_and(is_shorter)
}

fn identity(file: &fs::Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}
