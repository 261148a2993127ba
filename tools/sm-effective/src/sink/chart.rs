//! `--chart`: a bar a line, whose full length is the GPU's SMs.

use std::io;
use std::os::fd::AsFd;

use gputools_core::record::{Output, Value};
use gputools_core::text::printable;
use gputools_core::units::Time;
use gputools_core::{Result, os};
use unicode_width::UnicodeWidthStr;

/// What a time, a short host name, a GPU and the figures take.
const BESIDE_THE_BAR: usize = 56;
const USUAL_LENGTH: usize = 40;
const WIDEST_LABEL: usize = 64;

pub struct Chart {
    output: Output,
    length: usize,
    /// A full bar and then an empty one. Each bar is a part of that.
    bars: String,
    /// The width of the widest label so far.
    label_width: usize,
    figure: String,
}

impl Chart {
    pub fn new(output: Output) -> Self {
        let fitting = |columns: usize| columns.saturating_sub(BESIDE_THE_BAR).clamp(10, 100);
        let length = os::terminal_width(io::stdout().as_fd()).map_or(USUAL_LENGTH, fitting);
        Self {
            bars: "#".repeat(length) + &" ".repeat(length),
            length,
            label_width: 0,
            figure: String::new(),
            output,
        }
    }

    pub fn draw(
        &mut self,
        time: Option<Time>,
        [host, gpu, vgpu, _]: [&str; 4],
        value: Option<f64>,
        sms: Option<u32>,
    ) -> Result<()> {
        let share = value
            .zip(sms)
            .map_or(0.0, |(value, sms)| value / f64::from(sms));
        let marks = (share.min(1.0) * self.length as f64).round() as usize;
        // A dot stands for a share that is too small for one mark of the bar.
        let dot = if marks == 0 && share > 0.0 { "." } else { "" };
        let bar = self
            .bars
            .get(self.length - marks + dot.len()..2 * self.length - marks);
        self.figure.clear();
        Value::from(value.map(Value::sms)).append_to(&mut self.figure);
        self.output.line_with(|out| {
            let repeat = |out: &mut String, c, count| (0..count).for_each(|_| out.push(c));
            let start = out.len();
            let names = [host, gpu, vgpu]
                .into_iter()
                .filter(|name| !name.is_empty());
            for word in time
                .map(Value::Time)
                .into_iter()
                .chain(names.map(|name| Value::Text(printable(name))))
            {
                word.append_to(out);
                out.push(' ');
            }
            let width = out.get(start..).map_or(0, |label| {
                if label.is_ascii() {
                    label.len()
                } else {
                    label.width()
                }
            });
            self.label_width = self.label_width.max(width.min(WIDEST_LABEL));
            repeat(out, ' ', self.label_width.saturating_sub(width));
            out.push('|');
            out.extend([dot, bar.unwrap_or_default(), "| "]);
            repeat(out, ' ', 6usize.saturating_sub(self.figure.len()));
            out.extend([&self.figure, "/"]);
            Value::from(sms).append_to(out);
        })
    }

    pub fn flush(&mut self) -> Result<()> {
        self.output.flush()
    }
}
