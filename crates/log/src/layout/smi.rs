//! `nvidia-smi dmon --gpm-metrics 2`, and `nvidia-smi vgpu` with the same option.

use gputools_core::Key;
use gputools_core::record::Unit;
use gputools_core::text::Scanner;

use super::prose;
use super::verdict::{Context, Rows, Unusable, Verdict, under_header};
use crate::cells::{Form, is_lesser};
use crate::text::number::{is_digits, is_missing, untypeset};

/// The columns that make the record.
const KNOWN: [&str; 7] = ["date", "time", "gpu", "mig_id", "gi_id", "vgpu", "smutil"];

struct Columns {
    separator: Option<u8>,
    columns: Vec<Use>,
    /// Whether it has SM activity, or utilization where that will do.
    is_usable: bool,
}

/// What a column is read as.
enum Use {
    /// This one of [`KNOWN`].
    Known(usize),
    /// A lesser metric, named with its unit.
    Lesser(String),
    None,
}

#[inline]
fn split(line: &str, separator: Option<u8>) -> impl Iterator<Item = &str> {
    let mut scanner = Scanner::new(
        line.trim_end_matches(|c: char| c.is_whitespace() || separator.map(char::from) == Some(c)),
    );
    std::iter::from_fn(move || match separator {
        Some(separator) => scanner.peek().map(|_| {
            let cell = scanner.until(separator).trim().trim_matches('"');
            scanner.eat(separator);
            cell
        }),
        None => scanner.next(),
    })
}

/// The header of `--query-gpu`.
pub fn query(text: &str, context: &mut Context) -> Option<Verdict> {
    let names = || text.split(',').map(str::trim);
    let is_activity = |name| {
        context
            .cells
            .names
            .meaning(name)
            .is_some_and(|meaning| meaning.key == Key::Active)
    };
    let is_utilization = !context.cells.names.accepts_utilization
        && names().any(|name| name == "utilization.gpu [%]")
        && !names().any(is_activity);
    under_header(is_utilization.then_some(Unusable(
        "utilization.gpu is not SM activity; run nvidia-smi dmon --gpm-metrics 2, or give this to sm-report",
    ))?)
}

/// The header of nvitop's collector.
pub fn nvitop(text: &str, _: &mut Context) -> Option<Verdict> {
    const WHY: &str = "the logs of nvitop's collector are not read; run sm-active -o all, or nvidia-smi dmon -o DT";
    let names_gpu = text.contains("/gpu:") || text.contains(" (gpu:");
    under_header(
        (names_gpu && text.contains("/mean") && !text.contains(['=', '{']))
            .then_some(Unusable(WHY))?,
    )
}

pub fn header(text: &str, context: &mut Context) -> Option<Verdict> {
    const TELLING: [&str; 8] = [
        "smutil", "sm", "pwr", "mclk", "fb", "rxpci", "sbecc", "pviol",
    ];
    let line = text
        .trim_start_matches('"')
        .strip_prefix('#')?
        .to_ascii_lowercase();
    let separator = [b',', b';']
        .into_iter()
        .find(|separator| line.as_bytes().contains(separator));
    let names: Vec<&str> = split(&line, separator).collect();
    let mut after_time = names
        .iter()
        .skip_while(|&&name| name == "date" || name == "time");
    let is_header = after_time.next() == Some(&"gpu")
        && after_time.any(|name| TELLING.contains(name))
        && !names
            .iter()
            .any(|name| is_digits(name) || name.contains(' '));
    if names.contains(&"pid") && names.contains(&"gpu") && names.contains(&"type") {
        return under_header(Unusable(
            "nvidia-smi pmon tells of processes and not of GPUs; run nvidia-smi dmon -o DT --gpm-metrics 2, or sm-active -o all",
        ));
    }
    let use_of = |&name: &&str| {
        let key = context.cells.names.meaning(name).map(|meaning| meaning.key);
        match (KNOWN.iter().position(|&known| known == name), key) {
            (Some(index), _) => Use::Known(index),
            _ if name == "sm" => Use::Lesser("utilization.gpu".into()),
            (_, Some(key)) if is_lesser(key) && key.unit() == Unit::Ratio => {
                Use::Lesser(format!("{name}%"))
            }
            (_, Some(key)) if is_lesser(key) => Use::Lesser(name.into()),
            _ => Use::None,
        }
    };
    under_header(is_header.then(|| Columns {
        separator,
        columns: names.iter().map(use_of).collect(),
        is_usable: names.contains(&"smutil")
            || names.contains(&"sm") && context.cells.names.accepts_utilization,
    })?)
}

impl Rows for Columns {
    fn read(&self, line: &str, _: bool, context: &mut Context) -> Option<Verdict> {
        let line = untypeset(line.trim_start());
        if !line
            .trim_start_matches('"')
            .starts_with(|c: char| c.is_ascii_digit())
            || line.bytes().any(|byte| byte == b'=')
        {
            let is_units = prose::is_comment(&line) && line.contains("Idx");
            return is_units.then_some(Verdict::Skip);
        }
        let (mut known, mut others, mut found) = ([None; KNOWN.len()], Vec::new(), 0);
        for cell in split(&line, self.separator) {
            match self.columns.get(found) {
                Some(Use::Known(index)) => known
                    .get_mut(*index)
                    .into_iter()
                    .for_each(|slot| *slot = Some(cell)),
                Some(Use::Lesser(name)) => others.push((name, cell)),
                _ => {}
            }
            found += 1;
        }
        let [date, time, gpu, device, instance, vgpu, percent] = known;
        let Some(gpu) =
            gpu.filter(|gpu| is_digits(gpu) && self.is_usable && found == self.columns.len())
        else {
            return (found > 1 || is_digits(line.trim_end())).then(|| match self.is_usable {
                true => Verdict::Bad(format!("{found} cells that do not fit a header of {}", self.columns.len())),
                false => Verdict::Refused("no smutil column, and sm is not SM activity; run nvidia-smi dmon --gpm-metrics 2, or give this to sm-report".into()),
            });
        };
        let Context { cells, scratch, .. } = context;
        let mut set = |key, parts: &[&str]| {
            scratch.clear();
            scratch.extend(parts.iter().copied());
            cells.set(key, scratch);
        };
        if let Some((date, time)) = date.zip(time) {
            // A spreadsheet drops the zero before an hour.
            let gap = if time.len() == 7 { " 0" } else { " " };
            match [0..4, 4..6, 6..8].map(|part| date.get(part).filter(|_| date.len() == 8)) {
                [Some(year), Some(month), Some(day)] => {
                    set(Key::Time, &[year, "-", month, "-", day, gap, time])
                }
                _ => set(Key::Time, &[date, gap, time]),
            }
        }
        match [device, instance].map(|id| id.filter(|id| is_digits(id))) {
            [Some(device), _] => set(Key::Gpu, &[gpu, ":", device]),
            [None, Some(instance)] => set(Key::Gpu, &[gpu, ":gi", instance]),
            [None, None] => set(Key::Gpu, &[gpu]),
        }
        if let Some(percent) = percent {
            let has_sign = !is_digits(percent) && (is_missing(percent) || percent.ends_with('%'));
            set(Key::Active, &[percent, if has_sign { "" } else { "%" }]);
        }
        if let Some(vgpu) = vgpu.filter(|vgpu| !is_missing(vgpu)) {
            cells.push(Key::Vgpu.name(), vgpu, Form::Plain);
        }
        for (name, cell) in others {
            cells.add(name, cell, Form::Plain, false);
        }
        Some(Verdict::Record)
    }
}
