//! Sorted rows that wait in temporary files, as memory is short.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use gputools_core::{Error, Result, os};
use gputools_stats::{Row, merged};

/// The most sorted runs that are kept, as each is an open file.
const MOST_RUNS: usize = 64;

type Run = Box<dyn Iterator<Item = Result<Row>> + Sync>;

#[derive(Default)]
pub struct Spill(Vec<Run>);

fn failure(error: impl Into<io::Error>) -> Error {
    Error::io(
        "cannot keep figures in a temporary file; see TMPDIR",
        &error.into(),
    )
}

impl Spill {
    pub fn add(&mut self, rows: Vec<Row>) -> Result<()> {
        let earlier = if self.0.len() < MOST_RUNS {
            Self::default()
        } else {
            std::mem::take(self)
        };
        let file = tempfile::tempfile_in(os::temp_folder()).map_err(failure)?;
        let mut file = BufWriter::new(file);
        for row in earlier.with(rows) {
            let bytes = postcard::to_stdvec_cobs(&row?).map_err(io::Error::other);
            bytes
                .and_then(|bytes| file.write_all(&bytes))
                .map_err(failure)?;
        }
        let mut file = file.into_inner().map_err(failure)?;
        file.rewind().map_err(failure)?;
        let decode = |bytes: io::Result<Vec<u8>>| {
            postcard::from_bytes_cobs(&mut bytes?).map_err(io::Error::other)
        };
        self.0.push(Box::new(
            BufReader::new(file)
                .split(0)
                .map(move |bytes| decode(bytes).map_err(failure)),
        ));
        Ok(())
    }

    /// Merges the rows in the files with `rows`, in order.
    pub fn with(mut self, rows: Vec<Row>) -> impl Iterator<Item = Result<Row>> {
        self.0.push(Box::new(rows.into_iter().map(Ok)));
        merged(self.0)
    }
}
