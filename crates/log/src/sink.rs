//! Where readings go.

use gputools_core::{Error, Result};

use crate::input::Pause;
use crate::record::Record;

/// Why a record is not taken.
pub enum Rejection {
    /// Its line is reported as a bad one, for this reason.
    Line(String),
    /// It is left out, for a reason that many share and that is reported once.
    Shared(Error),
    /// No more input is read.
    Fatal(Error),
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

pub trait Sink {
    /// Called for each record, in the order of the input.
    fn put(&mut self, record: &Record<'_>) -> Result<(), Rejection>;

    /// Whether readings are summed up by GPU, so that it matters if those of several GPUs may pass for one's.
    fn sums_up(&self) -> bool {
        true
    }

    /// Whether readings are shown as they come, so that series do not wait for others during a pause.
    fn is_live(&self) -> bool {
        false
    }

    /// Called before waiting for more input.
    fn pause(&mut self, _pause: Pause<'_>) -> Result<()> {
        Ok(())
    }
}

/// A sink for which other threads can take pieces of the input. A piece in which anything
/// unusual happens is thrown away, and read again into the sink itself.
pub trait Split: Sink {
    type Part: Sink + Send;

    /// An empty part, for a thread to fill with one piece after another. `None` to read on one thread.
    fn part(&self) -> Option<Self::Part>;

    /// Whether a part keeps little enough of each record that whole files can be read side by side.
    fn has_small_parts(&self) -> bool {
        true
    }

    /// Empties a part into the sink. Parts come in the order of the input. False if this one does not fit after all.
    fn join(&mut self, part: &mut Self::Part) -> Result<bool>;
}

/// Why reading an input has ended early.
pub(crate) enum Trouble {
    Input(std::io::Error),
    Sink(Error),
}

impl From<std::io::Error> for Trouble {
    fn from(error: std::io::Error) -> Self {
        Self::Input(error)
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Sink(error)
    }
}
