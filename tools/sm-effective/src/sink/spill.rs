//! Sorts summaries, and keeps them in temporary files when memory is short.

use std::cmp::Ordering;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use gputools_core::{Error, Result, os};

use crate::fields::SummaryRecord as Row;

/// Once the rows take more memory than this, the earlier ones are moved to a file.
const MOST_BYTES: u64 = 10 << 20;
/// The most files that are kept, as each is open.
const MOST_FILES: usize = 64;

type Rows = Box<dyn Iterator<Item = Result<Row>>>;

pub struct Spill {
    rows: Vec<Row>,
    bytes: usize,
    most_bytes: usize,
    /// Each has its rows in order.
    files: Vec<BufWriter<File>>,
    /// The latest period in the last file.
    written: u64,
}

fn failure(error: impl Into<io::Error>) -> Error {
    Error::io(
        "cannot keep figures in a temporary file; see TMPDIR",
        &error.into(),
    )
}

fn order(a: &Row, b: &Row) -> Ordering {
    a.period.cmp(&b.period).then_with(|| a.names.cmp(&b.names))
}

fn start(row: &Row) -> u64 {
    row.period.map_or(0, |(start, _)| start)
}

impl Spill {
    pub fn new() -> Self {
        let most_bytes =
            os::address_space().map_or(MOST_BYTES, |limit| MOST_BYTES.min(limit.0 / 16));
        Self {
            rows: Vec::new(),
            bytes: 0,
            most_bytes: most_bytes as usize,
            files: Vec::new(),
            written: 0,
        }
    }

    pub fn add(&mut self, row: Row) -> Result<()> {
        self.bytes += row.account.bytes();
        self.rows.push(row);
        if self.bytes <= self.most_bytes {
            return Ok(());
        }
        self.rows.sort_unstable_by(order);
        // The latest rows stay, so that a log in order goes on in the same file.
        let edge = self.rows.get(self.rows.len() / 4 * 3).map_or(0, start);
        let count = Some(self.rows.partition_point(|row| start(row) < edge))
            .filter(|&count| count > self.rows.len() / 4);
        let goes_on = self.files.len() < MOST_FILES
            && self
                .rows
                .first()
                .is_some_and(|first| start(first) > self.written);
        let mut file = match self.files.pop_if(|_| goes_on) {
            Some(file) => file,
            None => BufWriter::new(tempfile::tempfile_in(os::temp_folder()).map_err(failure)?),
        };
        let earlier = self.files.split_off(if self.files.len() < MOST_FILES {
            self.files.len()
        } else {
            0
        });
        let mut runs = earlier.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        let rows = Vec::from_iter(self.rows.drain(..count.unwrap_or(self.rows.len())));
        runs.push(Box::new(rows.into_iter().map(Ok)));
        for row in merged(runs) {
            let row = row?;
            self.written = start(&row);
            let bytes = postcard::to_stdvec_cobs(&row).map_err(io::Error::other);
            bytes
                .and_then(|bytes| file.write_all(&bytes))
                .map_err(failure)?;
        }
        self.files.push(file);
        self.bytes = self.rows.iter().map(|row| row.account.bytes()).sum();
        Ok(())
    }

    /// Takes all rows out, in order. Those of one period and GPU are added up.
    pub fn take(&mut self) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
        let Self {
            mut rows, files, ..
        } = std::mem::replace(self, Self::new());
        rows.sort_unstable_by(order);
        let mut runs = files.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        runs.push(Box::new(rows.into_iter().map(Ok)));
        Ok(merged(runs))
    }
}

fn read(file: BufWriter<File>) -> Result<Rows> {
    let mut file = file.into_inner().map_err(failure)?;
    file.rewind().map_err(failure)?;
    let decode = |bytes: io::Result<Vec<u8>>| {
        postcard::from_bytes_cobs(&mut bytes?).map_err(io::Error::other)
    };
    Ok(Box::new(
        BufReader::new(file)
            .split(0)
            .map(move |bytes| decode(bytes).map_err(failure)),
    ))
}

/// Joins runs of rows that are each sorted. An error comes first.
fn merged(runs: Vec<Rows>) -> impl Iterator<Item = Result<Row>> {
    let mut runs = Vec::from_iter(runs.into_iter().map(Iterator::peekable));
    std::iter::from_fn(move || {
        let heads = runs
            .iter_mut()
            .enumerate()
            .filter_map(|(index, run)| Some((index, run.peek()?.as_ref().ok())));
        let (first, _) = heads.min_by(|(_, a), (_, b)| {
            a.zip(*b)
                .map_or(a.is_some().cmp(&b.is_some()), |(a, b)| order(a, b))
        })?;
        let mut least = runs.get_mut(first)?.next()?;
        for run in &mut runs {
            while let Ok(row) = &mut least
                && let Some(Ok(same)) =
                    run.next_if(|next| next.as_ref().is_ok_and(|next| order(next, row).is_eq()))
            {
                row.account.merge(&same.account);
            }
        }
        Some(least)
    })
}
