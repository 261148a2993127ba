//! What a record says: which GPU, when, and how active.

use gputools_core::card::{Device, Throttle};
use gputools_core::record::Unit;
use gputools_core::units::Bytes;
use gputools_core::{Key, Reading};

use crate::cells::Cells;
use crate::text::{excerpt, number};

/// Part of the name of the pods in which dcgm-exporter runs.
pub(crate) const OWN_POD: &str = "dcgm-exporter";
const MOST_SMS: u32 = 1_000_000;
const LONGEST_WINDOW: f64 = 1e9;
/// From here up, a number is one of DCGM's ways to say "no value".
const BLANK: f64 = (1u64 << 47) as f64;

/// Fills `reading` with all but its time, and gives its GPU. `host` is the prefix's, which serves cells that have no sure one.
#[inline(always)]
pub(crate) fn read<'a>(
    cells: &'a Cells,
    host: &'a str,
    reading: &mut Reading,
) -> Result<Device<'a>, String> {
    let active = get(
        cells,
        Key::Active,
        #[inline(always)]
        |text, scale| activity(number::scaled_share(text, scale), text.ends_with('%')),
    )?;
    reading.clear_figures();
    reading.set(Key::Active, active.flatten());
    reading.window = get(cells, Key::Window, |text, _| window(text))?;
    reading.sms = get(cells, Key::Sms, |text, _| parse_sms(text))?;
    reading.is_exported = cells.is_exported;
    reading.names_holder = cells
        .holders
        .iter()
        .filter_map(|key| Some(!holder_names(key, cells.given(key)?).is_empty()))
        .max();
    // A value that makes no sense is a missing one, and does not make the line a bad one.
    for key in cells.figures.iter() {
        reading.set(
            key,
            get(cells, key, |text, scale| Ok(figure(text, key, scale)))?.flatten(),
        );
    }
    Ok(Device {
        host: match cells.place(Key::Host) {
            Some((_, meaning)) if !meaning.is_certain() && !host.is_empty() => host,
            _ => cells.given(Key::Host).unwrap_or(host),
        },
        gpu: gpu_number(cells).unwrap_or_default(),
        vgpu: cells.given(Key::Vgpu).unwrap_or_default(),
        uuid: cells.given(Key::Uuid).unwrap_or_default(),
    })
}

/// A holder's cell, unless that names the exporter's own pod, which holds no GPU.
#[inline]
pub(crate) fn holder_names(key: Key, text: &str) -> &str {
    if key == Key::Pod && text.contains(OWN_POD) {
        ""
    } else {
        text
    }
}

/// Derives the figures that follow from others.
pub(crate) fn complete(reading: &mut Reading, device: &Device<'_>) {
    // A MIG device has no power of its own, so any that it tells is its card's.
    if let Some(watts) = reading.get(Key::Power).or(reading.get(Key::CardPower)) {
        let is_mig = device.is_mig();
        reading.set(Key::Power, (!is_mig).then_some(watts));
        reading.set(Key::CardPower, is_mig.then_some(watts));
    }
    if let Some((free, used)) = reading
        .get(Key::MemoryFree)
        .zip(reading.get(Key::MemoryUsed))
    {
        reading.set(
            Key::MemoryTotal,
            reading.get(Key::MemoryTotal).or(Some(free + used)),
        );
        reading.set(Key::MemoryFree, None);
    }
}

/// A cell's value in our units. A unit in the cell, as in `9000 MiB`, overrides the column's `scale`.
pub(crate) fn figure(text: &str, key: Key, scale: f64) -> Option<f64> {
    let with_unit = || match key.unit() {
        Unit::Watts => number::any(text.strip_suffix('W')?),
        Unit::Bytes if text.ends_with('B') => {
            Some(text.replace(',', ".").parse::<Bytes>().ok()?.0 as f64)
        }
        _ => None,
    };
    match key {
        Key::Throttle => return Some(Throttle::from_names(text).figure()),
        _ if key.unit() == Unit::Ratio => {
            return activity(number::scaled_share(text, scale), false).ok()?;
        }
        _ => {}
    }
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
pub(crate) fn gpu_number(cells: &Cells) -> Option<&str> {
    let (column, meaning) = cells.place(Key::Gpu)?;
    let text = cells.text(column)?;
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
    cells: &Cells,
    key: Key,
    parse: impl Fn(&str, f64) -> Result<T, &'static str>,
) -> Result<Option<T>, String> {
    let Some((column, meaning)) = cells.place(key) else {
        return Ok(None);
    };
    let Some(text) = cells.text(column) else {
        return Ok(None);
    };
    match parse(text, meaning.scale) {
        Ok(value) => Ok(Some(value)),
        Err(_) if key != Key::Active && !meaning.is_certain() => Ok(None),
        Err(why) => unread(key, text, why).map_or(Ok(None), Err),
    }
}

#[cold]
fn unread(key: Key, text: &str, why: &str) -> Option<String> {
    (!number::is_missing(text)).then(|| format!("{} {}: {why}", key.name(), excerpt(text)))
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

/// In milliseconds.
#[inline]
fn window(text: &str) -> Result<u64, &'static str> {
    if let Some((millis @ 1..1_000_000_000, 3)) = number::digits_and_decimals(text.as_bytes()) {
        return Ok(millis as u64);
    }
    let seconds = number::any(text).filter(|seconds| (0.001..=LONGEST_WINDOW).contains(seconds));
    seconds
        .map(|seconds| (seconds * 1e3 + 0.5) as u64)
        .ok_or_else(|| {
            match text.starts_with(|c: char| c.is_ascii_digit())
                && text.ends_with(char::is_alphabetic)
            {
                true => "not a number of seconds; units, as --human writes them, are not read",
                false => "not a number of seconds from 0.001 up",
            }
        })
}

#[inline]
pub fn parse_sms(text: &str) -> Result<u32, &'static str> {
    if let Some((count @ 1..1000, 0)) = number::digits_and_decimals(text.as_bytes()) {
        return Ok(count as u32);
    }
    // 1,000 and 1.000 are a thousand to some.
    let grouped = matches!(text.as_bytes(), [.., b',' | b'.', _, _, _]);
    let whole = |count: f64| Some(count as u32).filter(|&whole| f64::from(whole) == count);
    let count = number::any(text)
        .and_then(whole)
        .filter(|count| (1..=MOST_SMS).contains(count) && !grouped);
    count.ok_or("not a whole number from 1 to 1000000")
}
