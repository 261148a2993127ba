//! The output of `--summary` and `--every`.

use gputools_core::Result;
use gputools_core::cli::Common;
use gputools_core::record::{Output, Writer, record};

use super::chart::Chart;
use crate::fields::{GPU, HOST, SUMMARY, SummaryRecord, UUID, VGPU};
use crate::options::Options;

/// This many summaries are compared at a time, to see which fields tell them apart.
const BATCH: usize = 10_000;
/// The most summaries under one GPU number that are searched. A GPU that is swapped now and then gives fewer.
const MOST_CANDIDATES: usize = 16;

pub struct Lines<'a> {
    batch: Vec<SummaryRecord>,
    form: Form<'a>,
}

enum Form<'a> {
    Records(&'a Common, Writer),
    Chart(Chart),
}

fn is_beside(line: &SummaryRecord, other: &SummaryRecord) -> bool {
    line.period == other.period
        && line
            .names
            .names()
            .take(UUID)
            .eq(other.names.names().take(UUID))
}

/// Whether `other` may be of the same GPU as `line`, and only lacks the UUID or the SM count.
fn covers(line: &SummaryRecord, other: &SummaryRecord) -> bool {
    ["", line.names.name(UUID)].contains(&other.names.name(UUID))
        && other
            .names
            .sms
            .is_none_or(|sms| line.names.sms == Some(sms))
}

/// Merges each summary that lacks a UUID or an SM count into the one summary that it can belong to, if
/// there is only one.
fn join_unnamed(lines: Vec<SummaryRecord>) -> Vec<SummaryRecord> {
    let mut kept: Vec<SummaryRecord> = Vec::new();
    // In reverse order, the summaries that have a UUID and a count come first.
    for line in lines.into_iter().rev() {
        let beside = kept
            .iter_mut()
            .rev()
            .take_while(|other| is_beside(other, &line));
        let mut covering = beside
            .take(MOST_CANDIDATES)
            .filter(|other| covers(other, &line));
        match (covering.next(), covering.next()) {
            (Some(only), None) => only.account.merge(&line.account),
            _ => kept.push(line),
        }
    }
    kept.retain(|line| !line.account.is_empty());
    kept.reverse();
    kept
}

/// The fields on request without which two lines would look alike.
fn distinguishing_fields(lines: &[SummaryRecord]) -> Vec<&'static str> {
    let are_twins = |pair: &[SummaryRecord]| matches!(pair, [a, b] if is_beside(a, b) && a.names.name(UUID) != b.names.name(UUID));
    let has = |line: &SummaryRecord, place| !line.names.name(place).is_empty();
    let uuid = lines.windows(2).any(are_twins)
        || lines.iter().any(|line| has(line, UUID) && !has(line, GPU));
    let vgpu = lines.iter().any(|line| has(line, VGPU));
    [uuid.then_some("uuid"), vgpu.then_some("vgpu")]
        .into_iter()
        .flatten()
        .collect()
}

impl<'a> Lines<'a> {
    pub fn new(options: &'a Options, output: Output) -> Self {
        let form = match options.chart {
            true => Form::Chart(Chart::new(output)),
            false => Form::Records(&options.common, options.common.writer(output)),
        };
        Self {
            batch: Vec::new(),
            form,
        }
    }

    /// Summaries must be added in sorted order.
    pub fn add(&mut self, line: SummaryRecord) -> Result<()> {
        if self.batch.len() >= BATCH
            && self
                .batch
                .last()
                .is_some_and(|last| !is_beside(last, &line))
        {
            self.print()?;
        }
        self.batch.push(line);
        Ok(())
    }

    pub fn print(&mut self) -> Result<()> {
        let lines = join_unnamed(std::mem::take(&mut self.batch));
        match &mut self.form {
            Form::Records(common, writer) => {
                let fields = common.fields(SUMMARY, &distinguishing_fields(&lines))?;
                lines
                    .iter()
                    .try_for_each(|line| writer.write(&record(&fields, line)))?;
                writer.flush()
            }
            Form::Chart(chart) => {
                for line in &lines {
                    let start = line.period.and(line.bounds()).and_then(|(start, _)| start);
                    let names = [HOST, GPU, VGPU, UUID].map(|place| line.names.name(place));
                    chart.draw(
                        start,
                        names,
                        line.account.effective.series.mean(),
                        line.names.sms,
                    )?;
                }
                chart.flush()
            }
        }
    }
}
