//! The time axis that the chart and the map share.

use gputools_core::units::{Period, local_time};
use gputools_stats::Span;
use maud::{Markup, html};

/// The plot's width in the units of its shapes. The browser stretches those, and places the labels in percent.
pub const PLOT: f64 = 810.0;
/// The pixels that the labels take below the plot.
const BELOW: f64 = 42.0;

/// The labels that a phone's screen has room for.
const MOST_NARROW_TICKS: usize = 3;
const MOST_TICKS: u64 = 10;
const DAY: u64 = 86_400_000;

pub struct Axis {
    pub span: Span,
    /// The length of a bin, in milliseconds.
    pub width: u64,
}

impl Axis {
    pub fn x(&self, millis: u64) -> f64 {
        let (start, end) = self.span;
        PLOT * (millis as f64 - start as f64) / (end - start) as f64
    }

    /// The bins of a history, less what lies outside the span.
    pub fn bins(&self) -> impl Iterator<Item = Span> {
        let (start, end) = self.span;
        let numbers = start / self.width..end.div_ceil(self.width);
        numbers.map(move |number| {
            (
                start.max(number * self.width),
                end.min((number + 1) * self.width),
            )
        })
    }

    /// Round times of the local clock, and how to write them.
    fn ticks(&self) -> (Vec<u64>, &'static str) {
        const SECONDS: [u64; 12] = [
            1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200,
        ];
        let (start, end) = self.span;
        let least = (end - start) / MOST_TICKS;
        let offset = local_time(start, "").map_or(0, |(_, offset)| offset);
        if let Some(step) = SECONDS
            .into_iter()
            .map(|seconds| seconds * 1000)
            .find(|&step| step > least)
        {
            let first = start
                .saturating_add_signed(offset)
                .next_multiple_of(step)
                .saturating_add_signed(-offset);
            let format = match step {
                ..60_000 => "%H:%M:%S",
                _ if end - start > DAY => "%a %H:%M",
                _ => "%H:%M",
            };
            return ((first..=end).step_by(step as usize).collect(), format);
        }
        let (period, format) = match least / DAY {
            ..3 => (Period::Day, "%a %-d %b"),
            3..20 => (Period::Week, "%a %-d %b"),
            _ => (Period::Month, "%b %Y"),
        };
        let starts = std::iter::successors(Some(period.around(start).0), |&time| {
            Some(period.around(time).1)
        });
        let all: Vec<u64> = starts
            .skip_while(|&time| time < start)
            .take_while(|&time| time <= end)
            .collect();
        (
            all.iter()
                .copied()
                .step_by(all.len().div_ceil(MOST_TICKS as usize).max(1))
                .collect(),
            format,
        )
    }

    /// A plot of `height` pixels with this axis below it. What `shapes` leave clear shows as an outage.
    pub fn plot(&self, title: &str, height: f64, shapes: Markup, labels: Markup) -> Markup {
        let (ticks, format) = self.ticks();
        let zone = local_time(self.span.1, "%Z").map_or("UTC".into(), |(name, _)| name);
        let step =
            gputools_core::units::show_duration(std::time::Duration::from_millis(self.width));
        let narrow_step = ticks.len().div_ceil(MOST_NARROW_TICKS);
        html! {
            div.plot {
                svg width="100%" height=(height + BELOW) role="img" aria-label=(title) {
                    rect.outage width="100%" height=(height) {}
                    svg height=(height) viewBox=(format!("0 0 {PLOT} {height}")) preserveAspectRatio="none" { (shapes) }
                    rect.frame width="100%" height=(height) {}
                    (labels)
                    @for (index, &time) in ticks.iter().enumerate() {
                        @let x = format!("{:.2}%", 100.0 * self.x(time) / PLOT);
                        line.tick x1=(x) x2=(x) y1=(height) y2=(height + 5.0) {}
                        text.middle.wide[!index.is_multiple_of(narrow_step)] x=(x) y=(height + 18.0) { (local_time(time, format).unwrap_or_default().0) }
                    }
                    text.middle.unit x="50%" y=(height + 36.0) { "time (" (zone) "), in steps of " (step) }
                }
            }
        }
    }
}
