//! Each GPU's latest reading, in Prometheus's text format.

use gputools_core::record::{Value, printable};
use gputools_core::units::Time;
use gputools_log::{Reading, Rejection, Role};
use gputools_stats::{Groups, Key};

/// The name, the help and the source of each metric.
const METRICS: [(&str, &str, Role); 3] = [
    (
        "gputools_sm_active_ratio",
        "Share of the SMs' time that had work.",
        Role::Active,
    ),
    (
        "gputools_sm_effective",
        "SMs in use: the active ratio times the SM count.",
        Role::Effective,
    ),
    ("gputools_sm_count", "SMs that the GPU has.", Role::Sms),
];

#[derive(Default)]
struct Sample {
    time: Option<Time>,
    /// One for each metric. A missing reading has no line.
    values: [Option<Value<'static>>; METRICS.len()],
}

#[derive(Default)]
pub struct Latest(Groups<Sample>);

impl Latest {
    #[inline]
    pub fn put(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        reading.device.check_length().map_err(Rejection::Line)?;
        let sample = self.0.entry(&reading.device.names(), None)?;
        // A live reading is the latest even if the clock has been set back.
        if reading.time >= sample.time || reading.time.is_none_or(Time::is_recent) {
            sample.time = reading.time;
            sample.values = METRICS.map(|(.., key)| match reading.value(key) {
                Value::Count(count) => Some(Value::Count(count)),
                Value::Decimal(number, decimals) => Some(Value::Decimal(number, decimals)),
                _ => None,
            });
        }
        Ok(())
    }

    pub fn lines(&mut self) -> Vec<String> {
        let gpus = self.0.sorted();
        let mut lines = Vec::new();
        for (index, (name, help, _)) in METRICS.iter().enumerate().filter(|_| !gpus.is_empty()) {
            // promtool keeps the suffix _count for histograms, unless the metric is untyped.
            let kind = if name.ends_with("_count") {
                "untyped"
            } else {
                "gauge"
            };
            lines.extend([
                format!("# HELP {name} {help}"),
                format!("# TYPE {name} {kind}"),
            ]);
            lines.extend(gpus.iter().filter_map(|(id, sample)| {
                let value = sample.values.get(index)?.as_ref()?;
                Some(format!("{name}{} {value}", labels(id)))
            }));
        }
        lines
    }
}

fn labels(id: &Key) -> String {
    let all = ["host", "gpu", "vgpu", "uuid"].into_iter().zip(id.names());
    let label = |(name, text): (&str, &str)| {
        // The format can escape a newline, but no other control character.
        let lines = text
            .split('\n')
            .map(|line| printable(line).replace('\\', r"\\").replace('"', "\\\""));
        (!text.is_empty()).then(|| format!("{name}=\"{}\"", lines.collect::<Vec<_>>().join(r"\n")))
    };
    let labels: Vec<String> = all.filter_map(label).collect();
    if labels.is_empty() {
        String::new()
    } else {
        format!("{{{}}}", labels.join(","))
    }
}
