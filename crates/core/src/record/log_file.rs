//! A file that records are appended to, and that may be rotated meanwhile.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::Output;
use crate::{Error, Result, os};

pub struct LogFile {
    path: PathBuf,
    /// The device and inode of the file that is open.
    opened: Option<(u64, u64)>,
    failing: bool,
}

impl LogFile {
    /// Makes the file if there is none.
    pub fn open(path: PathBuf) -> Result<(Self, Output)> {
        let mut log = Self {
            path,
            opened: None,
            failing: false,
        };
        let output = log.append()?;
        Ok((log, output))
    }

    /// The new file, once the path no longer names the old one. If that cannot be
    /// opened there is one message, and the old one goes on serving.
    pub fn reopened(&mut self) -> Option<Output> {
        let named = fs::metadata(&self.path).ok().as_ref().map(identity);
        if named == self.opened {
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
        let file = File::options().append(true).create(true).open(&self.path);
        let (metadata, file) =
            file.and_then(|file| Ok((file.metadata()?, file)))
                .map_err(|error| {
                    Error::io(format_args!("cannot open {}", self.path.display()), &error)
                })?;
        self.opened = Some(identity(&metadata));
        Ok(Output::to_file(file))
    }
}

fn identity(file: &fs::Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}
