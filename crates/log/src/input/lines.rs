//! Cuts a stream into lines, in memory that does not grow with them.

use std::borrow::Cow;
use std::io::{self, Read};

use gputools_core::Result;

use super::file::Stream;

pub(crate) const LONGEST_LINE: usize = 1 << 20;
const CHUNK: usize = 128 * 1024;

#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    /// `\n` or `\r`; between those of a CRLF comes an empty line. `None` at the end of the input.
    pub end: Option<char>,
}

/// How many lines have ended.
#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    pub lines: u64,
    after_return: bool,
}

impl Count {
    pub fn before(number: u64) -> Self {
        Self {
            lines: number.saturating_sub(1),
            after_return: false,
        }
    }

    #[inline]
    pub fn line<'a>(&mut self, text: &'a str, end: Option<char>) -> Line<'a> {
        self.lines += u64::from(!(self.after_return && text.is_empty() && end == Some('\n')));
        self.after_return = end == Some('\r');
        Line {
            number: self.lines,
            text,
            end,
        }
    }
}

/// Why [`Lines::each`] has stopped.
#[derive(PartialEq)]
pub(crate) enum Stop {
    /// There is no whole line until the next [`Lines::fill`].
    Empty,
    /// The next line is too long to be one.
    TooLong,
    /// The visitor wants the next line, and what follows it, as a stream.
    Stream,
}

pub(crate) struct Lines<'a> {
    stream: Stream<'a>,
    buffer: Vec<u8>,
    /// What is in the buffer and has not been handed out.
    start: usize,
    end: usize,
    /// How much of that is known to hold no line end.
    searched: usize,
    /// How many bytes the stream has given.
    given: u64,
    pub count: Count,
    pub ended: bool,
    /// The rest of the line is to be dropped.
    skipping: bool,
}

impl<'a> Lines<'a> {
    pub fn new(stream: Stream<'a>) -> Self {
        Self {
            stream,
            buffer: vec![0; CHUNK],
            start: 0,
            end: 0,
            searched: 0,
            given: 0,
            count: Count::default(),
            ended: false,
            skipping: false,
        }
    }

    /// Where the next line begins in the stream, if that is known.
    pub fn offset(&self) -> Option<u64> {
        (!self.skipping).then_some(self.given - self.pending().len() as u64)
    }

    /// Goes on with `stream`, which begins at `offset`, some `lines` further on.
    pub fn jump(&mut self, stream: Stream<'a>, offset: u64, lines: u64) {
        (self.stream, self.given, self.count) =
            (stream, offset, Count::before(self.count.lines + lines + 1));
        (self.start, self.end, self.searched, self.ended) = (0, 0, 0, false);
    }

    pub fn pending(&self) -> &[u8] {
        self.buffer.get(self.start..self.end).unwrap_or_default()
    }

    /// Reads once.
    pub fn fill(&mut self) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() < self.end + CHUNK / 2 {
            self.buffer.resize(self.end + CHUNK, 0);
        }
        if !self.ended {
            let count = self
                .stream
                .read(self.buffer.get_mut(self.end..).unwrap_or_default())?;
            (self.end, self.given, self.ended) =
                (self.end + count, self.given + count as u64, count == 0);
        }
        Ok(())
    }

    /// Drops the next line, or the rest of it.
    pub fn skip_line(&mut self) {
        (self.skipping, self.searched) = (true, 0);
    }

    /// Hands over the lines that are whole. `visit` gives true to have its line as a stream.
    #[inline]
    pub fn each(&mut self, mut visit: impl FnMut(Line<'_>) -> Result<bool>) -> Result<Stop> {
        if self.skipping {
            let end = memchr::memchr2(b'\n', b'\r', self.pending());
            self.count.after_return = false;
            self.start = end.map_or(self.end, |end| self.start + end);
            self.skipping = end.is_none();
        }
        let pending = self.buffer.get(self.start..self.end).unwrap_or_default();
        let fresh = pending.get(self.searched..).unwrap_or_default();
        let length = match self.ended {
            true => pending.len(),
            false => {
                memchr::memrchr2(b'\n', b'\r', fresh).map_or(0, |last| self.searched + last + 1)
            }
        };
        let whole = pending.get(..length).unwrap_or_default();
        let valid = str::from_utf8(whole).ok();
        let unfinished = whole
            .last()
            .is_some_and(|last| !matches!(last, b'\n' | b'\r'));
        let (mut from, mut stop) = (0, Stop::Empty);
        for to in memchr::memchr2_iter(b'\n', b'\r', whole).chain(unfinished.then_some(length)) {
            if to - from > LONGEST_LINE {
                stop = Stop::TooLong;
                break;
            }
            let text = match valid.and_then(|valid| valid.get(from..to)) {
                Some(text) => text.into(),
                None => decode(whole.get(from..to).unwrap_or_default()),
            };
            let before = self.count;
            if visit(self.count.line(&text, whole.get(to).map(|&end| end.into())))? {
                (self.count, stop) = (before, Stop::Stream);
                break;
            }
            from = length.min(to + 1);
        }
        self.start += from;
        self.searched = if stop == Stop::Empty {
            self.end - self.start
        } else {
            0
        };
        Ok(if self.searched > LONGEST_LINE {
            Stop::TooLong
        } else {
            stop
        })
    }

    /// Takes bytes from the start of those that are pending, for a reader that does not go by lines.
    #[inline]
    pub fn consume(&mut self, count: usize) {
        let taken = self.pending().get(..count).unwrap_or_default();
        self.count.lines += taken.iter().filter(|&&byte| byte == b'\n').count() as u64;
        (self.start, self.searched, self.count.after_return) =
            (self.end.min(self.start + count), 0, false);
    }
}

/// A line that is not UTF-8 is read as Windows' Latin-1, which keeps different names different.
fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let latin_1 = |_| {
        encoding_rs::WINDOWS_1252
            .decode_without_bom_handling(bytes)
            .0
    };
    str::from_utf8(bytes).map_or_else(latin_1, Cow::Borrowed)
}
