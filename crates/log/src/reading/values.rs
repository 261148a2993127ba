//! What a record says: which GPU, when, and how active.

use gputools_core::card::Device;
use gputools_core::record::Value;
use gputools_core::units::{Bytes, Ratio, Time};

use crate::record::{ROLES, Record, Role};
use crate::text::{excerpt, number};

const MOST_SMS: u32 = 1_000_000;
const LONGEST_WINDOW: f64 = 1e9;
/// From here up, a number is one of DCGM's ways to say "no value".
const BLANK: f64 = (1u64 << 47) as f64;

/// What a reading may have a number for, beside its activity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Busy,
    Tensor,
    Dram,
    /// In bytes.
    MemoryUsed,
    /// In bytes.
    MemoryTotal,
    /// In watts.
    Power,
}

/// The values that several series have given, by role.
pub(crate) type Joined = [Option<f64>; ROLES];

pub struct Reading<'a> {
    pub record: &'a Record,
    pub device: Device<'a>,
    pub time: Option<Time>,
    /// In seconds.
    pub window: Option<f64>,
    pub sms: Option<u32>,
    pub active: Option<f64>,
    /// Where it is made of several series, its metrics are here and not in the record.
    pub(crate) joined: Option<&'a Joined>,
}

impl<'a> Reading<'a> {
    /// `host` is the prefix's, which serves a record that has no sure one.
    #[inline(always)]
    pub(crate) fn of(
        record: &'a Record,
        host: &'a str,
        time: Option<Time>,
    ) -> Result<Self, String> {
        Ok(Self {
            active: get(
                record,
                Role::Active,
                #[inline(always)]
                |text, scale| activity(number::scaled_share(text, scale), text.ends_with('%')),
            )?
            .flatten(),
            window: get(record, Role::Window, |text, _| window(text))?,
            sms: get(record, Role::Sms, |text, _| parse_sms(text))?,
            device: Device {
                host: match record.place(Role::Host) {
                    Some((_, meaning)) if !meaning.is_certain() && !host.is_empty() => host,
                    _ => record.given(Role::Host).unwrap_or(host),
                },
                gpu: gpu_number(record).unwrap_or_default(),
                vgpu: record.given(Role::Vgpu).unwrap_or_default(),
                uuid: record.given(Role::Uuid).unwrap_or_default(),
            },
            joined: None,
            time,
            record,
        })
    }

    #[inline]
    pub fn effective(&self) -> Option<f64> {
        Some(self.active? * f64::from(self.sms?))
    }

    /// Whether it comes from an exporter's series, in which an empty label is left out.
    #[inline]
    pub fn is_exported(&self) -> bool {
        self.record.is_exported
    }

    /// False if [`get`](Self::get) is sure to have nothing.
    #[inline]
    pub fn may_have_metrics(&self) -> bool {
        self.joined.is_some() || self.record.has_lesser
    }

    /// A value that makes no sense is `None`, and does not make the line a bad one.
    #[inline]
    pub fn get(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Busy => self.figure(Role::Busy),
            Metric::Tensor => self.figure(Role::Tensor),
            Metric::Dram => self.figure(Role::Dram),
            Metric::MemoryUsed => self.figure(Role::MemoryUsed),
            Metric::MemoryTotal => self
                .figure(Role::MemoryTotal)
                .or_else(|| Some(self.figure(Role::MemoryFree)? + self.figure(Role::MemoryUsed)?)),
            Metric::Power => self.figure(Role::Power),
        }
    }

    #[inline(always)]
    fn figure(&self, role: Role) -> Option<f64> {
        if let Some(joined) = self.joined {
            return *joined.get(role as usize)?;
        }
        let (column, meaning) = self.record.place(role)?;
        figure(self.record.text(column)?, role, meaning.scale)
    }

    /// A key as the tools write it.
    #[inline(always)]
    pub fn value(&self, key: Role) -> Value<'a> {
        let name = |name: &'a str| match name {
            "" => self.record.given(key).filter(|text| text.is_empty()).into(),
            name => name.into(),
        };
        match key {
            Role::Time => self.time.into(),
            Role::Host => name(self.device.host),
            Role::Gpu => name(self.device.gpu),
            Role::Window => self.window.map(|seconds| Value::Decimal(seconds, 3)).into(),
            Role::Sms => self.sms.into(),
            Role::Active => self.active.and_then(Ratio::new).into(),
            Role::Effective => self.effective().map(Value::sms).into(),
            _ => self.record.given(key).into(),
        }
    }
}

/// A cell's value in our units. A unit in the cell, as in `9000 MiB`, overrides the column's `scale`.
pub(crate) fn figure(text: &str, role: Role, scale: f64) -> Option<f64> {
    if role.is_ratio() {
        return activity(number::scaled_share(text, scale), false).ok()?;
    }
    let with_unit = || match role {
        Role::Power => number::any(text.strip_suffix('W')?),
        _ => Some(
            text.replace(',', ".")
                .parse::<Bytes>()
                .ok()
                .filter(|_| text.ends_with('B'))?
                .0 as f64,
        ),
    };
    let value = number::any(text)
        .map(|count| count * scale)
        .or_else(with_unit);
    value.filter(|&value| is_amount(value))
}

/// Whether a number can be a size or a power.
pub(crate) fn is_amount(value: f64) -> bool {
    (0.0..BLANK).contains(&value)
}

/// Under another name than `gpu`, it may be `nvidia0` or `GPU 0`, or no GPU's number at all.
#[inline(always)]
pub(crate) fn gpu_number(record: &Record) -> Option<&str> {
    let (column, meaning) = record.place(Role::Gpu)?;
    let text = record.text(column)?;
    if meaning.is_certain() || number::is_digits(text) {
        return Some(text);
    }
    foreign_gpu(text.trim())
}

fn foreign_gpu(text: &str) -> Option<&str> {
    let starts = ["nvidia", "GPU ", "GPU", "gpu"].into_iter();
    let number = starts
        .filter_map(|start| text.strip_prefix(start))
        .find(|rest| number::is_digits(rest));
    let number = number.or(text
        .strip_suffix(".0")
        .filter(|whole| number::is_digits(whole)));
    let is_other = text.contains(' ') && !text.starts_with("GPU-")
        || text.starts_with("cuda")
        || number::is_missing(text);
    number.or((!is_other).then_some(text))
}

#[inline(always)]
fn get<T>(
    record: &Record,
    role: Role,
    parse: impl Fn(&str, f64) -> Result<T, &'static str>,
) -> Result<Option<T>, String> {
    let Some((column, meaning)) = record.place(role) else {
        return Ok(None);
    };
    let Some(text) = record.text(column) else {
        return Ok(None);
    };
    match parse(text, meaning.scale) {
        Ok(value) => Ok(Some(value)),
        Err(_) if role != Role::Active && !meaning.is_certain() => Ok(None),
        Err(why) => unread(role, text, why).map_or(Ok(None), Err),
    }
}

#[cold]
fn unread(role: Role, text: &str, why: &str) -> Option<String> {
    (!number::is_missing(text)).then(|| format!("{} {}: {why}", role.name(), excerpt(text)))
}

#[inline]
pub(crate) fn activity(share: Option<f64>, has_sign: bool) -> Result<Option<f64>, &'static str> {
    /// DCGM has been seen to report 1.294 on MIG. Far above that, it is a percentage.
    const MOST: f64 = 2.0;
    match share {
        Some(ratio @ 0.0..=MOST) => Ok(Some(ratio.abs())),
        // Also in percent, and with the few digits that a spreadsheet keeps.
        Some(ratio) if ratio > BLANK / 101.0 => Ok(None),
        Some(MOST..) if !has_sign => Err("not a ratio from 0 to 1; a percentage needs its % sign"),
        _ => Err("not a ratio from 0 to 1"),
    }
}

#[inline]
fn window(text: &str) -> Result<f64, &'static str> {
    let seconds = number::any(text).filter(|seconds| (0.001..=LONGEST_WINDOW).contains(seconds));
    seconds.ok_or_else(|| {
        match text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with(char::is_alphabetic)
        {
            true => "not a number of seconds; units, as --human writes them, are not read",
            false => "not a number of seconds from 0.001 up",
        }
    })
}

#[inline]
pub fn parse_sms(text: &str) -> Result<u32, &'static str> {
    // 1,000 and 1.000 are a thousand to some.
    let grouped = matches!(text.as_bytes(), [.., b',' | b'.', _, _, _]);
    let whole = |count: f64| Some(count as u32).filter(|&whole| f64::from(whole) == count);
    let count = number::any(text)
        .and_then(whole)
        .filter(|count| (1..=MOST_SMS).contains(count) && !grouped);
    count.ok_or("not a whole number from 1 to 1000000")
}
