//! Which of sm-time's runs a reading belongs to.

use gputools_core::Result;
use gputools_core::units::Time;
use gputools_stats::{Entry, Extent, Groups};

/// The windows of one run follow each other to within so many milliseconds.
const SEAMLESS: u64 = 50;

/// For each GPU, the name of its latest run that had none in the log, and where that ended.
#[derive(Default)]
pub struct UnnamedRuns(Groups<Option<(String, u64)>>);

impl UnnamedRuns {
    /// The run of a reading that has `others` and no `run`, as sm-time 0.2.0 wrote them. A gap
    /// starts a run, which is named by its start. `None` if the reading has no time.
    pub fn unnamed(&mut self, entry: &Entry<'_>) -> Result<Option<&str>> {
        let latest = self.0.entry_of(entry.first_names())?;
        match (entry.extent.span(), latest.as_mut()) {
            (Some((start, end)), Some((_, last_end))) if start.abs_diff(*last_end) <= SEAMLESS => {
                *last_end = end
            }
            (Some((start, end)), _) => {
                *latest = Time::from_millis(start).map(|time| (time.to_string(), end))
            }
            // A reading with no figures goes on with the run before it.
            (None, Some((_, last_end))) if matches!(entry.extent, Extent::Outage(_)) => {
                *last_end = last_end.saturating_add(entry.reading.window.unwrap_or(0))
            }
            (None, _) => {}
        }
        Ok(latest.as_ref().map(|(name, _)| &**name))
    }
}
