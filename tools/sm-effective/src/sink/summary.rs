//! The output of `--summary` and `--every`.

use gputools_core::Result;
use gputools_core::cli::Common;
use gputools_core::record::{Output, Writer, record};

use super::chart::Chart;
use crate::fields::{GPU, HOST, Line, SUMMARY, UUID, VGPU};
use crate::options::Options;

/// So many are looked at together, to see which fields tell them apart.
const BATCH: usize = 10_000;
/// Under one number; more than this is no GPU that was swapped now and then.
const MOST_CANDIDATES: usize = 16;

pub struct Lines<'a> {
    batch: Vec<Line>,
    form: Form<'a>,
}

enum Form<'a> {
    Records(&'a Common, Writer),
    Chart(Chart),
}

fn is_beside(line: &Line, other: &Line) -> bool {
    line.period == other.period && line.key.names().take(UUID).eq(other.key.names().take(UUID))
}

/// Whether `other` may be the same GPU, with its UUID or size left unsaid.
fn covers(line: &Line, other: &Line) -> bool {
    ["", line.key.name(UUID)].contains(&other.key.name(UUID))
        && other.key.sms.is_none_or(|sms| line.key.sms == Some(sms))
}

/// A line that lacks a UUID or a size joins the only one that it can belong to.
fn join_unnamed(lines: Vec<Line>) -> Vec<Line> {
    let mut kept: Vec<Line> = Vec::new();
    // From the last on, so that those which say more come first.
    for line in lines.into_iter().rev() {
        let beside = kept
            .iter_mut()
            .rev()
            .take_while(|other| is_beside(other, &line));
        let mut covering = beside
            .take(MOST_CANDIDATES)
            .filter(|other| covers(other, &line));
        match (covering.next(), covering.next()) {
            (Some(only), None) => only.figures.merge(&line.figures),
            _ => kept.push(line),
        }
    }
    kept.reverse();
    kept
}

/// The fields on request without which two lines would look alike.
fn telling(lines: &[Line]) -> Vec<&'static str> {
    let are_twins = |pair: &[Line]| matches!(pair, [a, b] if is_beside(a, b) && a.key.name(UUID) != b.key.name(UUID));
    let has = |line: &Line, place| !line.key.name(place).is_empty();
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

    /// They come sorted.
    pub fn add(&mut self, line: Line) -> Result<()> {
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
                let fields = common.fields(SUMMARY, &telling(&lines))?;
                lines
                    .iter()
                    .try_for_each(|line| writer.write(&record(&fields, line)))?;
                writer.flush()
            }
            Form::Chart(chart) => {
                for line in &lines {
                    let start = line.period.and_then(|(start, _)| start);
                    let names = [HOST, GPU, VGPU, UUID].map(|place| line.key.name(place));
                    chart.draw(
                        start,
                        names,
                        line.figures.effective.series.mean(),
                        line.key.sms,
                    )?;
                }
                chart.flush()
            }
        }
    }
}
