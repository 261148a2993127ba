//! Files and pipes, as lines.

mod decode;

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use gputools_core::os::{self, Wake, Watch};
use gputools_core::{Error, Result, Status};

use decode::Encoding;

pub const LONGEST_LINE: usize = 1 << 20;
const CHUNK: usize = 64 * 1024;
/// Ctrl-C reaches a whole pipeline at once, and the writer may still owe a line.
const LAST_WORDS: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    /// `\n` or `\r`. Between those of a CRLF comes an empty line.
    pub end: char,
}

/// Tells whether the input stays silent for a given time.
pub type Lull<'a> = &'a dyn Fn(Duration) -> bool;

pub trait Lines {
    fn line(&mut self, line: Line<'_>) -> Result<()>;
    /// Called before waiting for more.
    fn pause(&mut self, lull: Lull<'_>) -> Result<()>;
    /// Called before a last line that has no line end.
    fn unfinished(&mut self);
}

pub struct Input {
    pub name: String,
    file: File,
    metadata: Metadata,
    chunk: Vec<u8>,
    /// Set by the first signal.
    deadline: Option<Instant>,
}

enum Fill {
    More,
    End,
    Interrupted,
    Failed(Error),
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &OsStr) -> Result<Self> {
        let (name, file) = match path == "-" {
            true => (
                "stdin".into(),
                io::stdin().as_fd().try_clone_to_owned().map(File::from),
            ),
            false => (path.display().to_string(), os::open_input(path.as_ref())),
        };
        let opened = file.and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(|error| Error::io(&name, &error))?;
        Ok(Self {
            name,
            file,
            metadata,
            chunk: vec![0; CHUNK],
            deadline: None,
        })
    }

    pub fn is_regular(&self) -> bool {
        self.metadata.is_file()
    }

    pub fn is(&self, other: &Metadata) -> bool {
        self.is_regular()
            && (self.metadata.dev(), self.metadata.ino()) == (other.dev(), other.ino())
    }

    /// Trouble with this input is reported, and ends it. An error is one of `lines`'.
    pub fn read(&mut self, lines: &mut impl Lines) -> Result<()> {
        let (mut raw, mut text) = (Vec::new(), Vec::new());
        let (mut encoding, mut splitter) = (None, Splitter::default());
        let why = loop {
            let ended = match self.fill(&mut raw, lines)? {
                Fill::More => false,
                Fill::End => true,
                // What is left is part of a line, and could pass for another number.
                Fill::Interrupted => return Ok(()),
                Fill::Failed(error) => break error,
            };
            if encoding.is_none()
                && (ended || raw.len() >= Encoding::TELLING_BYTES || raw.contains(&b'\n'))
            {
                match Encoding::of(&raw) {
                    Ok(found) => encoding = Some(found),
                    Err(why) => break Error::failed(why).about(&self.name),
                }
            }
            if let Some(encoding) = &encoding {
                encoding.decode(&mut raw, &mut text);
            }
            let mut fits = splitter.split(&mut text, lines)?;
            if fits && ended && !text.is_empty() {
                lines.unfinished();
                text.push(b'\n');
                fits = splitter.split(&mut text, lines)?;
            }
            if !fits {
                let place = format!("{}:{}", self.name, splitter.lines + 1);
                break Error::failed("a line of more than 1 MiB; this is not a log").about(place);
            }
            if ended {
                return Ok(());
            }
        };
        os::report(&why);
        Ok(())
    }

    fn fill(&mut self, raw: &mut Vec<u8>, lines: &mut impl Lines) -> Result<Fill> {
        if !self.await_input(lines)? {
            return Ok(Fill::Interrupted);
        }
        Ok(match self.file.read(&mut self.chunk) {
            Ok(0) => Fill::End,
            Ok(count) => {
                raw.extend(self.chunk.get(..count).unwrap_or_default());
                Fill::More
            }
            Err(error) => match error.kind() {
                io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock => Fill::More,
                _ => Fill::Failed(Error::io(&self.name, &error)),
            },
        })
    }

    /// False if a signal has ended the reading.
    fn await_input(&mut self, lines: &mut impl Lines) -> Result<bool> {
        if self.is_regular() {
            return Ok(!os::signalled());
        }
        let fd = self.file.as_fd();
        let lull = |span| !os::readable_within(fd, span);
        if !os::signalled() && lull(Duration::ZERO) {
            lines.pause(&lull)?;
            let wake = os::wait(None, &[Watch::Readable(fd), Watch::OutputClosed])?;
            if wake == Wake::Event && lull(Duration::ZERO) {
                return Err(Error::quiet(Status::Done));
            }
        }
        if !os::signalled() {
            return Ok(true);
        }
        let deadline = *self.deadline.get_or_insert(Instant::now() + LAST_WORDS);
        let left = deadline.checked_duration_since(Instant::now());
        Ok(left.is_some_and(|left| !lull(left)))
    }
}

#[derive(Default)]
struct Splitter {
    lines: u64,
    after_return: bool,
    /// How much of the text is known to hold no line end.
    searched: usize,
}

impl Splitter {
    /// Hands over the whole lines in `text`, and leaves the rest. False at a line that is too long.
    fn split(&mut self, text: &mut Vec<u8>, lines: &mut impl Lines) -> Result<bool> {
        let fresh = text.get(self.searched..).unwrap_or_default();
        let length =
            memchr::memrchr2(b'\n', b'\r', fresh).map_or(0, |last| self.searched + last + 1);
        let whole = text.get(..length).unwrap_or_default();
        let valid = str::from_utf8(whole).ok();
        let mut start = 0;
        for stop in memchr::memchr2_iter(b'\n', b'\r', whole) {
            if stop - start > LONGEST_LINE {
                return Ok(false);
            }
            let recoded;
            let text = match valid.and_then(|valid| valid.get(start..stop)) {
                Some(text) => text,
                None => {
                    let bytes = whole.get(start..stop).unwrap_or_default();
                    recoded =
                        str::from_utf8(bytes).map_or_else(|_| decode::latin_1(bytes), String::from);
                    &recoded
                }
            };
            let end = if whole.get(stop) == Some(&b'\r') {
                '\r'
            } else {
                '\n'
            };
            self.lines += u64::from(!(self.after_return && text.is_empty() && end == '\n'));
            self.after_return = end == '\r';
            let number = self.lines;
            lines.line(Line { number, text, end })?;
            start = stop + 1;
        }
        text.drain(..length);
        self.searched = text.len();
        Ok(text.len() <= LONGEST_LINE)
    }
}
