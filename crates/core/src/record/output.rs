//! Whole lines to a standard stream or a file.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd};

use crate::{Error, Result, Status};

/// The most that Linux puts into a pipe in one piece. Within it, the lines of
/// tools that share a pipe cannot mix.
const PIPE_BUF: usize = 4096;

/// A buffer that is only ever written out at the end of a line.
pub struct Output {
    /// `None` for an output that only gathers lines for another thread.
    file: Option<File>,
    buffer: String,
    batch: usize,
}

impl Output {
    pub fn stdout() -> Result<Self> {
        Self::to(io::stdout().as_fd())
    }

    pub fn stderr() -> Result<Self> {
        Self::to(io::stderr().as_fd())
    }

    fn to(fd: BorrowedFd<'_>) -> Result<Self> {
        let own = fd.try_clone_to_owned().map_err(failure)?;
        Ok(Self::to_file(own.into()))
    }

    pub(super) fn to_file(file: File) -> Self {
        Self {
            file: Some(file),
            buffer: String::new(),
            batch: PIPE_BUF,
        }
    }

    pub(super) fn fork(&self) -> Self {
        Self {
            file: None,
            buffer: String::new(),
            batch: usize::MAX,
        }
    }

    /// Writes a fork's lines. The fork keeps its buffer, as a new one costs a page fault for every 4 KB.
    pub(super) fn append(&mut self, fork: &mut Self) -> Result<()> {
        self.flush()?;
        std::mem::swap(&mut self.buffer, &mut fork.buffer);
        let result = self.flush();
        std::mem::swap(&mut self.buffer, &mut fork.buffer);
        result
    }

    /// Writes in larger pieces, for a filter that may have a long log to get through.
    #[must_use]
    pub fn in_bulk(mut self) -> Self {
        self.batch = 64 * 1024;
        self
    }

    /// Adds the line that `build` appends.
    #[inline]
    pub fn line_with(&mut self, build: impl FnOnce(&mut String)) -> Result<()> {
        let earlier = self.buffer.len();
        build(&mut self.buffer);
        self.buffer.push('\n');
        if self.buffer.len() > self.batch {
            self.write(earlier)?;
        }
        Ok(())
    }

    pub fn line(&mut self, text: &str) -> Result<()> {
        self.line_with(|out| out.push_str(text))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.write(self.buffer.len())
    }

    fn write(&mut self, length: usize) -> Result<()> {
        let Some(file) = &mut self.file else {
            return Ok(());
        };
        let lines = self.buffer.drain(..length);
        let bytes = lines.as_str().as_bytes();
        let mut done = 0;
        while let Some(rest) = bytes.get(done..).filter(|rest| !rest.is_empty()) {
            match file.write(rest) {
                Ok(0) => return Err(failure(io::ErrorKind::WriteZero.into())),
                Ok(count) => done += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // Another program has made the shared descriptor non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
                Err(error) => {
                    let torn = bytes.iter().take(done).rev().take_while(|&&b| b != b'\n');
                    drop(take_back(file, torn.count() as u64));
                    return Err(failure(error));
                }
            }
        }
        Ok(())
    }
}

/// Removes the part of a line that fitted on a full disk. Left there, it would
/// read as a shorter number and spoil the next run's first line too.
fn take_back(file: &mut File, torn: u64) -> io::Result<()> {
    let end = file.stream_position()?;
    if torn > 0 && file.metadata()?.len() == end {
        file.set_len(end.saturating_sub(torn))?;
    }
    Ok(())
}

fn failure(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Error::quiet(Status::Done),
        _ => Error::io("cannot write the output", &error),
    }
}
