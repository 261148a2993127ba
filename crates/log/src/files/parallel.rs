//! Reads the ranges of a large file, or many files, on all cores, with just the result of reading them on one.
//!
//! What a line means depends on those before it. Each thread therefore guesses: it takes the parser as it
//! was at the start, and lets it settle on the last lines before its range. A piece counts only if that
//! guess equals the state in which the piece before it ended. If not, it is read again in order.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::{LazyLock, mpsc};
use std::thread;

use gputools_core::{Error, Result, Status, os};

use crate::input::{Input, Lines, Stop};
use crate::parser::{Findings, Parser, State};
use crate::record::Record;
use crate::sink::{Rejection, Sink, Split};

const MOST_THREADS: usize = 32;
/// Each thread fills one part while the sink takes in another.
const PARTS_PER_THREAD: usize = 2;
/// The bytes of a range, and the least of those before it on which its parser settles.
const RANGE: u64 = 384 << 10;
const RUN_UP: u64 = 8192;
/// A larger file that is not compressed is cut into ranges instead of being read whole.
const LARGEST_PLAIN: u64 = 16 << 20;
/// The readings and the bytes of series that may wait in the parts of whole files, on all threads together.
const MOST_READINGS: usize = 1_600_000;
const ROOM_FOR_POINTS: usize = 192 << 20;

static THREADS: LazyLock<usize> = LazyLock::new(|| {
    // The C library sets 64 MB of addresses aside for each thread.
    let is_limited = os::address_space().is_some_and(|limit| limit.0 < 8 << 30);
    let cores = thread::available_parallelism().map_or(1, usize::from);
    if is_limited {
        1
    } else {
        cores.min(MOST_THREADS)
    }
});

/// What a thread has made of a piece, beside its readings.
struct Done {
    guess: State,
    end: State,
    found: Findings,
    /// For a file, its name. For a range, its lines and the offset at which it ends.
    file: Option<String>,
    lines: u64,
    offset: u64,
}

/// How far the pieces that have counted reach.
#[derive(Default)]
struct Progress {
    pieces: usize,
    lines: u64,
    offset: u64,
}

/// Decides when threads are worth another try.
pub(super) struct ReadAhead {
    threads: usize,
    /// How many more times the caller is left to read on by itself.
    pause: u64,
    /// The next such pause. It doubles while the threads get nowhere.
    penalty: u64,
    run_up: u64,
}

impl ReadAhead {
    pub fn new() -> Self {
        Self {
            threads: *THREADS,
            pause: 0,
            penalty: 0,
            run_up: RUN_UP,
        }
    }

    fn is_due(&mut self) -> bool {
        let is_due = self.pause == 0 && self.threads > 1;
        self.pause = self.pause.saturating_sub(1);
        is_due
    }

    /// Reads the first of `paths` side by side for as long as the guesses hold, and tells how many it has read.
    pub fn files<S: Split>(
        &mut self,
        paths: &[&OsStr],
        is_output: &(impl Fn(&Input) -> bool + Sync),
        parser: &mut Parser<'_>,
        sink: &mut S,
    ) -> Result<usize> {
        let is_small_file = |path: &&OsStr| {
            let is_packed = path.as_encoded_bytes().ends_with(b".gz");
            *path != "-"
                && fs::metadata(path)
                    .is_ok_and(|file| file.is_file() && (is_packed || file.len() < LARGEST_PLAIN))
        };
        if !paths
            .get(..2)
            .is_some_and(|first| first.iter().all(is_small_file))
            || !sink.has_small_parts()
            || !self.is_due()
        {
            return Ok(0);
        }
        let parts = self.threads * PARTS_PER_THREAD;
        let read = |index: usize, base: &Parser<'_>, part: &mut S::Part| {
            let path = paths.get(index).filter(|path| is_small_file(path))?;
            let input = Input::open(path).ok().filter(|input| !is_output(input))?;
            let mut parser = base.fork(ROOM_FOR_POINTS / parts);
            let guess = parser.state.for_input(input.name(), true);
            let mut part = Limited {
                sums_up: part.sums_up(),
                part: Some(part),
                room: MOST_READINGS / parts,
            };
            parser.read(&input, &mut part, |_, _, _| Ok(())).ok()?;
            let file = Some(input.name().into());
            Some(Done {
                end: parser.snapshot(),
                found: parser.found,
                guess,
                file,
                lines: 0,
                offset: 0,
            })
        };
        let progress = self.spread(paths.len(), read, 0, parser, sink)?;
        // The files may be too large, and fewer threads have more room each.
        if progress.pieces == 0 {
            self.threads = (self.threads / 2).max(2);
        }
        Ok(progress.pieces)
    }

    /// Reads on from `lines` for as long as the guesses hold, and leaves it there. The end of the file is left to the caller.
    pub fn ranges<'i, S: Split>(
        &mut self,
        input: &'i Input,
        lines: &mut Lines<'i>,
        parser: &mut Parser<'_>,
        sink: &mut S,
    ) -> Result<()> {
        let (mut file, pending) = (&input.file, lines.pending().len() as u64);
        let is_large = input.is_regular()
            && input.metadata.len() > 3 * RANGE
            && lines.offset() > Some(2 * RUN_UP);
        let position = (is_large && parser.can_fork() && self.is_due())
            .then(|| file.stream_position().ok())
            .flatten();
        let Some(start) = position.map(|position| position - pending) else {
            return Ok(());
        };
        // An exporter's scrape may be long, so the run-up grows while the guesses fail.
        if self.penalty > 0 && parser.has_points() {
            self.run_up = (2 * self.run_up).min(RANGE / 2);
        }
        let run_up = self.run_up;
        let read = |index: usize, base: &Parser<'_>, part: &mut S::Part| {
            let (mut parser, mut from) = (base.fork(0), start + index as u64 * RANGE);
            let to = next_line(&input.file, from + RANGE)?;
            let mut sink = Limited {
                sums_up: part.sums_up(),
                part: None,
                room: usize::MAX,
            };
            if index > 0 {
                from = next_line(&input.file, from)?;
                feed(
                    &input.file,
                    next_line(&input.file, from - run_up)?,
                    from,
                    &mut parser,
                    &mut sink,
                )?;
                parser = parser.fork(0);
            }
            let guess = parser.snapshot();
            sink.part = Some(part);
            let lines = feed(&input.file, from, to, &mut parser, &mut sink)?;
            let end = parser.snapshot();
            (guess.is_settled_since(&guess) && end.is_settled_since(&guess)).then_some(Done {
                found: parser.found,
                guess,
                end,
                file: None,
                lines,
                offset: to,
            })
        };
        let count = input.metadata.len().saturating_sub(start + RUN_UP) / RANGE;
        let progress = self.spread(count as usize, read, lines.count.lines, parser, sink)?;
        if progress.pieces > 0 {
            file.seek(SeekFrom::Start(progress.offset))
                .map_err(|error| Error::io(input.name(), &error))?;
            lines.jump(input.raw(), progress.offset, progress.lines);
        }
        Ok(())
    }

    /// Has threads `read` so many pieces, and takes them in, in order, up to the first that does not count.
    /// `lines` is the number of lines before the first.
    fn spread<S: Split>(
        &mut self,
        count: usize,
        read: impl Fn(usize, &Parser<'_>, &mut S::Part) -> Option<Done> + Sync,
        lines: u64,
        parser: &mut Parser<'_>,
        sink: &mut S,
    ) -> Result<Progress> {
        let (threads, mut progress) = (self.threads.min(count), Progress::default());
        thread::scope(|scope| {
            let start = |first: usize| {
                let ((to_fill, empty), (to_take, filled)) =
                    (mpsc::channel::<S::Part>(), mpsc::channel());
                (0..PARTS_PER_THREAD).try_for_each(|_| to_fill.send(sink.part()?).ok())?;
                let (base, read) = (parser.fork(0), &read);
                let work = move || {
                    let mut pieces = (first..count).step_by(threads).zip(empty);
                    pieces.try_for_each(|(index, mut part)| {
                        to_take.send((read(index, &base, &mut part)?, part)).ok()
                    })
                };
                thread::Builder::new()
                    .spawn_scoped(scope, work)
                    .ok()
                    .map(|_| (to_fill, filled))
            };
            // Where a thread cannot be had, the input is read in order.
            let workers: Vec<_> = (0..threads)
                .map(start)
                .collect::<Option<_>>()
                .unwrap_or_default();
            for (to_fill, filled) in workers.iter().cycle().take(count) {
                let Some((done, mut part)) = filled.recv().ok().filter(|_| !os::signalled()) else {
                    break;
                };
                let truth = done.file.map_or_else(
                    || parser.snapshot(),
                    |name| parser.state.for_input(&name, true),
                );
                let is_right = done.guess == truth
                    && !done.found.problems.has_dropped_some()
                    && parser.can_adopt(&done.found);
                if !is_right || !sink.join(&mut part)? {
                    break;
                }
                drop(to_fill.send(part));
                parser.resume(done.end);
                parser.adopt(done.found, lines + progress.lines, sink)?;
                progress = Progress {
                    pieces: progress.pieces + 1,
                    lines: progress.lines + done.lines,
                    offset: done.offset,
                };
            }
            Ok::<_, Error>(())
        })?;
        self.penalty = if progress.pieces < 2 {
            2 * self.penalty + 1
        } else {
            0
        };
        self.pause = self.penalty / 2;
        Ok(progress)
    }
}

/// Where the line after the one at `offset` begins, unless that is far off.
fn next_line(file: &File, offset: u64) -> Option<u64> {
    let mut bytes = [0; RUN_UP as usize];
    let count = file.read_at(&mut bytes, offset).ok()?;
    Some(offset + memchr::memchr(b'\n', bytes.get(..count)?)? as u64 + 1)
}

/// Gives the lines from `from` to `to` to the parser. Tells how many there were, if all went well.
fn feed(
    file: &File,
    from: u64,
    to: u64,
    parser: &mut Parser<'_>,
    sink: &mut impl Sink,
) -> Option<u64> {
    let mut lines = Lines::new(Box::new(At(file, from).take(to - from)));
    while !lines.ended {
        lines.fill().ok()?;
        (lines.each(|line| parser.line(line, sink)).ok()? == Stop::Empty).then_some(())?;
    }
    (lines.offset() == Some(to - from)).then_some(lines.count.lines)
}

/// A file that is read from an offset of its own.
struct At<'a>(&'a File, u64);

impl Read for At<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read_at(buffer, self.1)
            .inspect(|&count| self.1 += count as u64)
    }
}

/// A thread's sink, which fails once it has had `room` records. With no part, it drops them.
struct Limited<'a, P> {
    part: Option<&'a mut P>,
    room: usize,
    sums_up: bool,
}

impl<P: Sink> Sink for Limited<'_, P> {
    #[inline]
    fn put(&mut self, record: &Record<'_>) -> Result<(), Rejection> {
        self.room = self
            .room
            .checked_sub(1)
            .ok_or_else(|| Error::quiet(Status::Failed))?;
        self.part.as_mut().map_or(Ok(()), |part| part.put(record))
    }

    fn sums_up(&self) -> bool {
        self.sums_up
    }
}

#[cfg(test)]
mod tests {
    use gputools_core::Key;

    use super::*;

    /// Has the SM activity of each reading, and counts those that other threads have read.
    #[derive(Default)]
    struct Activities {
        all: Vec<Option<f64>>,
        joined: usize,
    }

    impl Sink for Activities {
        fn put(&mut self, record: &Record<'_>) -> Result<(), Rejection> {
            self.all.push(record.reading.get(Key::Active));
            Ok(())
        }
    }

    impl Split for Activities {
        type Part = Self;

        fn part(&self) -> Option<Self> {
            Some(Self::default())
        }

        fn join(&mut self, part: &mut Self) -> Result<bool> {
            self.joined += part.all.len();
            self.all.append(&mut part.all);
            Ok(true)
        }
    }

    fn read(text: &str, threads: usize) -> Activities {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let input = Input::open(file.path().as_os_str()).unwrap();
        let mut sink = Activities::default();
        let mut parser = Parser::new(Key::Active, Default::default(), None);
        let mut ahead = ReadAhead::new();
        ahead.threads = threads;
        parser
            .read(&input, &mut sink, |parser, lines, sink| {
                ahead.ranges(&input, lines, parser, sink)
            })
            .unwrap();
        sink
    }

    #[test]
    fn threads_read_most_of_a_large_file_and_change_nothing() {
        let padding = "x".repeat(150);
        for (header, line) in [
            ("", format!("gpu=GPU active=0.RATIO note={padding}\n")),
            ("gpu,active,note\n", format!("GPU,0.RATIO,{padding}\n")),
            (
                "",
                format!("DCGM_FI_PROF_SM_ACTIVE{{gpu=\"GPU\",note=\"{padding}\"}} 0.RATIO\n"),
            ),
        ] {
            let line = |index: usize| {
                line.replace("GPU", &(index % 64).to_string())
                    .replace("RATIO", &index.to_string())
            };
            let text = header.to_owned() + &(0..40_000).map(line).collect::<String>();
            let (one, many) = (read(&text, 1), read(&text, 3));
            assert!(one.all.len() == 40_000 && one.all == many.all);
            assert!(
                one.joined == 0 && many.joined > 25_000,
                "{} of {}",
                many.joined,
                line(0)
            );
        }
    }
}
