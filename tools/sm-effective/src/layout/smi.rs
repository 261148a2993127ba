//! `nvidia-smi dmon --gpm-metrics 2`.

use gputools_core::os;
use gputools_core::units::Time;

use super::{Rows, Verdict, unusable};
use crate::complaints;
use crate::number::{self, is_digits, untypeset};
use crate::record::{Key, Record};

struct Columns {
    names: Vec<String>,
    separator: Option<char>,
    latest: Option<Time>,
}

fn cells(line: &str, separator: Option<char>) -> Vec<&str> {
    match separator {
        Some(separator) => {
            let cells = line.trim_end().trim_end_matches(separator).split(separator);
            cells.map(|cell| cell.trim().trim_matches('"')).collect()
        }
        None => line.split_whitespace().collect(),
    }
}

pub fn header(line: &str, _: Key, _: &mut Record) -> Option<Verdict> {
    const COLUMNS: [&str; 8] = [
        "smutil", "sm", "pwr", "mclk", "fb", "rxpci", "sbecc", "pviol",
    ];
    if line
        .split(',')
        .any(|name| name.trim() == "utilization.gpu [%]")
    {
        return unusable("utilization.gpu is not SM activity; run nvidia-smi dmon --gpm-metrics 2");
    }
    let line = line
        .trim_start()
        .trim_start_matches('"')
        .strip_prefix('#')?
        .to_ascii_lowercase();
    let separator = [',', ';']
        .into_iter()
        .find(|&separator| line.contains(separator));
    let names = cells(&line, separator);
    let mut after_time = names
        .iter()
        .skip_while(|&&name| name == "date" || name == "time");
    let is_header = after_time.next() == Some(&"gpu")
        && after_time.any(|name| COLUMNS.contains(name))
        && !names
            .iter()
            .any(|name| is_digits(name) || name.contains(' '));
    is_header.then(|| {
        Verdict::Header(Box::new(Columns {
            names: names.into_iter().map(String::from).collect(),
            separator,
            latest: None,
        }))
    })
}

impl Rows for Columns {
    fn read(&mut self, line: &str, record: &mut Record) -> Option<Verdict> {
        let line = untypeset(line);
        let row = cells(&line, self.separator);
        let is_row = row.first()?.starts_with(|c: char| c.is_ascii_digit());
        if !is_row || row.len() == 1 && !is_digits(line.trim()) || line.contains('=') {
            return None;
        }
        let column = |name| self.names.iter().position(|own| own == name);
        let cell = |name| column(name).and_then(|column| row.get(column).copied());
        if column("smutil").is_none() {
            return Some(Verdict::Refused(
                "no smutil column, and sm is not SM activity; run nvidia-smi dmon --gpm-metrics 2",
            ));
        }
        let (found, expected) = (row.len(), self.names.len());
        let (Some(gpu), Some(percent), true) = (
            cell("gpu").filter(|gpu| is_digits(gpu)),
            cell("smutil"),
            found == expected,
        ) else {
            return Some(Verdict::Bad(format!(
                "{found} cells that do not fit a header of {expected}"
            )));
        };
        let id = |name| cell(name).filter(|id| is_digits(id));
        let gpu = match (id("mig_id"), id("gi_id")) {
            (Some(device), _) => format!("{gpu}:{device}"),
            (None, Some(instance)) => format!("{gpu}:gi{instance}"),
            (None, None) => gpu.into(),
        };
        if let Some((date, time)) = cell("date").zip(cell("time")) {
            let Some(time) = self.local(date, time) else {
                let text = complaints::excerpt(&format!("{date} {time}"));
                return Some(Verdict::Bad(format!(
                    "{text}: not a date and a time in this time zone"
                )));
            };
            record.set(Key::Time, &time.to_string());
        }
        record.set(Key::Gpu, &gpu);
        let sign = if number::is_missing(percent) || percent.ends_with('%') {
            ""
        } else {
            "%"
        };
        record.set(Key::Active, &format!("{percent}{sign}"));
        Some(Verdict::Record)
    }
}

impl Columns {
    /// The hour that comes twice in autumn is told by the row before.
    fn local(&mut self, date: &str, time: &str) -> Option<Time> {
        let date = date.replace('-', "");
        let (year, month, day) = (date.get(..4)?, date.get(4..6)?, date.get(6..)?);
        let moments =
            os::local_moments(Time::from_utc(&format!("{year}-{month}-{day} {time:0>8}"))?);
        let in_order = moments.iter().find(|&&moment| Some(moment) >= self.latest);
        self.latest = in_order.or(moments.first()).copied();
        self.latest
    }
}
