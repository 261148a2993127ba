//! What a record says: which GPU, when, and how active.

use gputools_core::card::Device;
use gputools_core::{Key, Keys, Reading};

use super::units::{Doubt, activity, figure};
use crate::cells::Cells;
use crate::text::{excerpt, number};

/// Part of the name of the pods in which dcgm-exporter runs.
pub(crate) const OWN_POD: &str = "dcgm-exporter";
const MOST_SMS: u32 = 1_000_000;
const LONGEST_WINDOW: f64 = 1e9;

/// Fills `reading` with all but its time, and gives its GPU. `host` is the prefix's, which serves cells that have no sure one.
/// `doubts` gets the figures that are left out although they are numbers.
#[inline(always)]
pub(crate) fn read<'a>(
    cells: &'a Cells,
    host: &'a str,
    reading: &mut Reading,
    doubts: &mut Vec<(Key, Doubt)>,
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
    (reading.is_exported, reading.hides_memory_peak) = (cells.is_exported, false);
    reading.names_holder = cells
        .holders
        .iter()
        .filter_map(|key| {
            Some(!holder_names(key, cells.given(key).filter(|text| !is_no_name(text))?).is_empty())
        })
        .max();
    // A counter that is at 0 may be stuck, which only utilization shows.
    let is_zero = active.flatten() == Some(0.0);
    for key in (cells.figures | if is_zero { Keys::BUSY } else { Keys::default() }).iter() {
        if let Some(((_, meaning), text)) = cells.place(key).zip(cells.given(key)) {
            match figure(text, meaning) {
                Ok(value) => reading.set(key, value),
                Err(doubt) => {
                    reading.hides_memory_peak |= (key, doubt) == (Key::MemoryUsed, Doubt::Comma);
                    doubts.push((key, doubt));
                }
            }
        }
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

/// How scripts write that they know no holder.
#[inline]
pub fn is_no_name(text: &str) -> bool {
    matches!(
        text,
        "N/A" | "n/a" | "#N/A" | "[N/A]" | "None" | "null" | "NULL" | "(null)" | "nan" | "NaN"
    )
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

/// Whether a device is part of a card in MIG mode, by its number or its UUID.
pub(crate) fn is_slice(device: &Device<'_>) -> bool {
    device.is_mig() || device.gpu.starts_with("MIG-") || device.uuid.starts_with("MIG-")
}

/// Derives the figures that follow from others.
pub(crate) fn complete(reading: &mut Reading, device: &Device<'_>) {
    reading.merge_utilization();
    if !(reading.known() & Keys::VIDEO).is_empty() {
        let video = Keys::VIDEO
            .iter()
            .filter_map(|key| reading.get(key))
            .reduce(f64::max);
        Keys::VIDEO
            .iter()
            .for_each(|key| reading.set(key, video.filter(|_| key == Key::Video)));
    }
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
