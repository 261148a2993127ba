//! What a record says: which GPU, when, and how active.

use std::time::Duration;

use gputools_core::record::{Field, Unit, Value};
use gputools_core::units::{Ratio, Time};

use crate::clock::{self, Clock};
use crate::complaints::excerpt;
use crate::number;
use crate::record::{Cell, Key, Record};

#[rustfmt::skip]
pub const FIELDS: &[Field<Key>] = &[
    Field::shown("time", Unit::Time, "when the window ended", Key::Time),
    Field::shown("host", Unit::Text, "the machine's name", Key::Host),
    Field::shown("gpu", Unit::Text, "the GPU or MIG device", Key::Gpu),
    Field::shown("uuid", Unit::Text, "the GPU's UUID", Key::Uuid),
    Field::shown("window", Unit::Seconds, "the time that the reading covers", Key::Window),
    Field::shown("sms", Unit::Sms, "how many SMs the GPU has", Key::Sms),
    Field::shown("active", Unit::Ratio, "the share of the SMs' time that had work", Key::Active),
    Field::shown("effective", Unit::Sms, "active x sms", Key::Effective),
];

pub const MOST_SMS: u32 = 1_000_000;

/// Which GPU a reading is of. What the input does not say is empty.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place<'a> {
    pub host: &'a str,
    pub gpu: &'a str,
    pub uuid: &'a str,
}

impl<'a> Place<'a> {
    #[inline(always)]
    pub fn of(record: &'a Record) -> Self {
        let text = |key| record.given(key).unwrap_or_default();
        Self {
            host: if record.has(Key::Host) {
                text(Key::Host)
            } else {
                other_host(record)
            },
            gpu: text(Key::Gpu),
            uuid: text(Key::Uuid),
        }
    }

    pub fn is_mig(&self) -> bool {
        self.gpu.contains(':') && !self.gpu.starts_with("opencl:")
    }

    /// The UUID, unless it is that of the GPU around a MIG device, as dcgm-exporter's is.
    pub fn own_uuid(&self) -> Option<&'a str> {
        let of_mig = self
            .uuid
            .get(..4)
            .is_some_and(|start| start.eq_ignore_ascii_case("MIG-"));
        Some(self.uuid).filter(|uuid| !uuid.is_empty() && (of_mig || !self.is_mig()))
    }
}

/// Other tools' words for `host`. The key is passed through as it is, but keeps machines apart.
#[cold]
fn other_host(record: &Record) -> &str {
    let is_host = |name: &str| {
        ["hostname", "node", "nodename"]
            .iter()
            .any(|own| own.eq_ignore_ascii_case(name))
    };
    let found = record
        .pairs()
        .find(|(name, _, cell)| is_host(name) && !cell.is_na());
    found.map_or("", |(.., cell)| cell.text)
}

pub struct Reading<'a> {
    pub record: &'a Record,
    pub place: Place<'a>,
    pub time: Option<Time>,
    /// In seconds.
    pub window: Option<f64>,
    pub sms: Option<u32>,
    pub active: Option<f64>,
    /// Whether the record spells all of these as we would.
    pub tidy: bool,
}

impl<'a> Reading<'a> {
    #[inline]
    pub fn of(record: &'a Record, clock: &mut Clock) -> Result<Self, String> {
        let mut values = Values { record, tidy: true };
        let our_active = |text| number::fixed::<5>(text).filter(|&ratio| ratio <= 1.0);
        let our_window = |text| number::fixed::<3>(text).filter(|&window| window > 0.0);
        Ok(Self {
            active: values.get(Key::Active, our_active, active)?,
            time: values.get(Key::Time, |text| clock.own(text), clock::parse)?,
            window: values.get(Key::Window, our_window, window)?,
            sms: values.sms()?,
            tidy: values.tidy,
            place: Place::of(record),
            record,
        })
    }

    #[inline]
    pub fn effective(&self) -> Option<f64> {
        Some(self.active? * f64::from(self.sms?))
    }

    pub fn value(&self, key: Key) -> Value<'a> {
        match key {
            Key::Time => self.time.into(),
            Key::Window => self
                .window
                .and_then(|window| Duration::try_from_secs_f64(window).ok())
                .into(),
            Key::Sms => self.sms.into(),
            Key::Active => self.active.and_then(Ratio::new).into(),
            Key::Effective => self.effective().map(Value::sms).into(),
            Key::Host | Key::Gpu | Key::Uuid | Key::Event => self.record.given(key).into(),
        }
    }
}

/// The SM count that a record states.
pub fn stated_sms(record: &Record) -> Result<Option<u32>, String> {
    Values { record, tidy: true }.sms()
}

struct Values<'a> {
    record: &'a Record,
    tidy: bool,
}

impl<'a> Values<'a> {
    /// Tries our own spelling first, which is quick, and then all others.
    #[inline(always)]
    fn get<T>(
        &mut self,
        key: Key,
        ours: impl FnOnce(&'a [u8]) -> Option<T>,
        others: Parser<T>,
    ) -> Result<Option<T>, String> {
        match self.record.bytes(key).map(ours) {
            Some(None) => self.respelt(key, others),
            value => Ok(value.flatten()),
        }
    }

    #[cold]
    fn respelt<T>(&mut self, key: Key, parse: Parser<T>) -> Result<Option<T>, String> {
        let cell = self.record.get(key);
        self.tidy &= cell.is_some_and(Cell::is_na);
        let text = cell
            .map(|cell| cell.text)
            .filter(|text| !number::is_missing(text));
        let read =
            |text| parse(text).map_err(|why| format!("{} {}: {why}", key.name(), excerpt(text)));
        text.map(read).transpose()
    }

    #[inline(always)]
    fn sms(&mut self) -> Result<Option<u32>, String> {
        let ours = |text| number::fixed::<0>(text).map(|count| count as u32);
        let sane = |count: &u32| (1..=MOST_SMS).contains(count);
        self.get(Key::Sms, |text| ours(text).filter(sane), sms)
    }
}

type Parser<T> = fn(&str) -> Result<T, &'static str>;

const LONGEST_WINDOW: f64 = 1e9;

fn active(text: &str) -> Result<f64, &'static str> {
    /// DCGM has been seen to report 1.294 on MIG. Far above that, it is a percentage.
    const MOST: f64 = 2.0;
    match number::share(text) {
        Some(ratio @ 0.0..=MOST) => Ok(ratio.abs()),
        Some(MOST..) if !text.contains('%') => {
            Err("not a ratio from 0 to 1; a percentage needs its % sign")
        }
        _ => Err("not a ratio from 0 to 1"),
    }
}

fn window(text: &str) -> Result<f64, &'static str> {
    let seconds = number::any(text).filter(|seconds| (0.001..=LONGEST_WINDOW).contains(seconds));
    seconds.ok_or("not a number of seconds from 0.001 up")
}

pub fn sms(text: &str) -> Result<u32, &'static str> {
    // 1,000 and 1.000 are a thousand to some.
    let grouped = text
        .rsplit_once([',', '.'])
        .is_some_and(|(_, after)| after.len() == 3);
    let whole = |count: &f64| count.fract() == 0.0 && (1.0..=f64::from(MOST_SMS)).contains(count);
    let count = number::any(text).filter(|count| whole(count) && !grouped);
    count
        .map(|count| count as u32)
        .ok_or("not a whole number from 1 to 1000000")
}
