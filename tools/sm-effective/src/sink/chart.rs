//! `--chart`: a bar a line, whose full length is the GPU's SMs.

use std::io;
use std::os::fd::AsFd;

use gputools_core::record::{Output, Value, printable};
use gputools_core::units::Time;
use gputools_core::{Result, os};

use super::Sink;
use crate::input::Lull;
use crate::layout::Rejection;
use crate::reading::Reading;

/// What a time, a short host name, a GPU and the figures take.
const BESIDE_THE_BAR: usize = 56;
const USUAL_LENGTH: usize = 40;
const WIDEST_LABEL: usize = 64;

pub struct Chart {
    output: Output,
    length: usize,
    /// Of the widest label so far.
    label_width: usize,
}

impl Chart {
    pub fn new(output: Output) -> Self {
        let fitting = |columns: usize| columns.saturating_sub(BESIDE_THE_BAR).clamp(10, 100);
        Self {
            length: os::terminal_width(io::stdout().as_fd()).map_or(USUAL_LENGTH, fitting),
            label_width: 0,
            output,
        }
    }

    pub fn draw(
        &mut self,
        time: Option<Time>,
        names: [&str; 2],
        value: Option<f64>,
        sms: Option<u32>,
    ) -> Result<()> {
        let names = names.into_iter().filter(|name| !name.is_empty());
        let words = time
            .iter()
            .map(Time::to_string)
            .chain(names.map(|name| printable(name).into()));
        let label: String = words.map(|word| word + " ").collect();
        self.label_width = self
            .label_width
            .max(label.chars().count().min(WIDEST_LABEL));
        let (width, length) = (self.label_width, self.length);
        let share = value
            .zip(sms)
            .map_or(0.0, |(value, sms)| value / f64::from(sms));
        let bar = match (share.min(1.0) * length as f64).round() as usize {
            // Too little for a mark, but not idle.
            0 if share > 0.0 => ".".into(),
            marks => "#".repeat(marks),
        };
        let (value, sms) = (Value::from(value.map(Value::sms)), Value::from(sms));
        self.output
            .line(&format!("{label:width$}|{bar:length$}| {value:>6}/{sms}"))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.output.flush()
    }
}

impl Sink for Chart {
    fn put(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        let names = [reading.place.host, reading.place.gpu];
        self.draw(reading.time, names, reading.effective(), reading.sms)
            .map_err(Rejection::Fatal)
    }

    fn pause(&mut self, _: Lull<'_>) -> Result<()> {
        self.flush()
    }

    fn finish(&mut self) -> Result<()> {
        self.flush()
    }
}
