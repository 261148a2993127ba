//! All the tables of a report, which get each entry.
//!
//! A page has five tables, and adding each entry to all of them would take a third of its time. But a table with
//! no periods puts all entries of a stream in one cell. So they are summed once, and the tables get the sum.

use gputools_core::Result;
use la_arena::ArenaMap;

use super::table::Table;
use crate::account::Account;
use crate::meaning::{Entry, Extent, PlacementId, Sample};

/// Consecutive entries of one GPU and one stream, which the tables with no periods have not got yet.
struct Run {
    stream: usize,
    sum: Account,
}

#[derive(Default)]
pub(super) struct Tables {
    all: Vec<Table>,
    runs: ArenaMap<PlacementId, Run>,
}

impl Tables {
    pub fn new(all: Vec<Table>) -> Self {
        Self {
            all,
            runs: ArenaMap::new(),
        }
    }

    /// `with_card` is the sample with its card's power, for the tables whose rows have whole cards.
    #[inline]
    pub fn add(
        &mut self,
        entry: &Entry<'_>,
        sample: &Sample,
        with_card: Option<&Sample>,
    ) -> Result<()> {
        let may_join_run =
            self.all.len() > 1 && with_card.is_none() && matches!(entry.extent, Extent::Dated(_));
        let mut is_in_run = false;
        if may_join_run {
            match self.runs.get_mut(entry.placement) {
                Some(run) if run.stream == entry.stream_number => {
                    run.sum.add(sample, entry.extent);
                    is_in_run = true;
                }
                // A run's first entry goes to the tables itself, and so shows them the stream's cell.
                _ => self.start_run(entry),
            }
        }
        for table in self
            .all
            .iter_mut()
            .filter(|table| !is_in_run || table.has_periods())
        {
            let whole = with_card.filter(|_| table.has_whole_cards);
            table.add(entry, whole.unwrap_or(sample))?;
        }
        Ok(())
    }

    fn start_run(&mut self, entry: &Entry<'_>) {
        let run = Run {
            stream: entry.stream_number,
            sum: Account::default(),
        };
        if let Some(ended) = self.runs.insert(entry.placement, run) {
            self.end_run(&ended);
        }
    }

    fn end_run(&mut self, run: &Run) {
        let tables = self.all.iter_mut().filter(|table| !table.has_periods());
        for table in tables.filter(|_| run.sum.seconds() > 0.0) {
            table.add_sum(run.stream, &run.sum);
        }
    }

    /// Removes the first table, complete with all entries so far.
    pub fn take_first(&mut self) -> Option<Table> {
        for run in std::mem::take(&mut self.runs).values() {
            self.end_run(run);
        }
        (!self.all.is_empty()).then(|| self.all.remove(0))
    }
}
