//! Notices readings that name the same GPU, or none, and yet may be of several.

use gputools_core::units::Time;
use gputools_core::{Key, Keys};

use crate::cells::Cells;
use crate::prefix::Prefix;
use crate::record::Record;
use crate::text::excerpt;
use crate::text::number::{self, is_digits};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Mixing {
    /// The input's name, or the place of the latest title in it.
    pub section: String,
    /// The first section that had a reading with no host and no UUID.
    first_nameless_section: Option<String>,
    /// The latest reading of the first GPU that is not fully named.
    last: Option<Last>,
    /// The host, the GPU and the unknown words of the first prefix that had unknown words.
    first_prefix: Option<(String, String, u64)>,
    /// Each doubt is told once.
    has_told_of_prefixes: bool,
    has_told_of_sections: bool,
    has_told_of_labels: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Last {
    host: String,
    gpu: String,
    time: Option<Time>,
    /// The number of each of its [`labels`], and the text.
    labels: Vec<(usize, String)>,
}

/// The cells of no known meaning that could name a GPU or a machine: words and small numbers.
fn labels(cells: &Cells) -> impl Iterator<Item = (usize, &str)> {
    let unknown = cells.columns().filter(|(_, column)| match column.key() {
        Some(key) => matches!(key, Key::Gpu | Key::Name),
        None => !Keys::OF_HOLDERS.fit(&column.name),
    });
    let texts = unknown.filter_map(|(index, _)| Some((index, cells.text(index)?)));
    texts.filter(|(_, text)| {
        is_digits(text) && text.len() < 3
            || number::share(text).is_none() && !number::is_missing(text)
    })
}

impl Mixing {
    pub fn begin(&mut self, input: &str) {
        (self.section, self.last) = (input.into(), None);
    }

    /// The doubt that this reading raises, if it is a new one.
    #[inline]
    pub fn check(&mut self, record: &Record<'_>, prefix: &Prefix<'_>) -> Option<String> {
        let device = &record.device;
        if prefix.other != 0
            && let Some(doubt) = self.check_prefix(record, prefix)
        {
            return Some(doubt);
        }
        if !device.uuid.is_empty() || !device.host.is_empty() && !device.gpu.is_empty() {
            return None;
        }
        self.check_sections(record)
            .or_else(|| self.check_labels(record))
    }

    fn check_prefix(&mut self, record: &Record<'_>, prefix: &Prefix<'_>) -> Option<String> {
        let (device, said) = (&record.device, &mut self.has_told_of_prefixes);
        if *said || !device.uuid.is_empty() || device.host != prefix.host {
            return None;
        }
        let own = || (device.host.into(), device.gpu.into(), prefix.other);
        let (host, gpu, other) = self.first_prefix.get_or_insert_with(own);
        *said = (&**host, &**gpu) == (device.host, device.gpu) && *other != prefix.other;
        said.then(|| {
            format!(
                "{}: readings behind prefixes that differ are taken to be of one GPU",
                self.section
            )
        })
    }

    fn check_sections(&mut self, record: &Record<'_>) -> Option<String> {
        let (said, name) = (&mut self.has_told_of_sections, &self.section);
        if *said || !record.device.host.is_empty() {
            return None;
        }
        let first = self
            .first_nameless_section
            .get_or_insert_with(|| name.clone());
        *said = first != name;
        said.then(|| format!("{first} and {name} name no host, and are taken to be of one machine"))
    }

    fn check_labels(&mut self, record: &Record<'_>) -> Option<String> {
        let (device, cells, said) = (&record.device, record.cells, &mut self.has_told_of_labels);
        let (key, what) = if device.gpu.is_empty() {
            (Key::Gpu, "GPU")
        } else {
            (Key::Host, "host")
        };
        if *said || cells.names.denies(key) {
            return None;
        }
        let last = self.last.get_or_insert_with(|| Last {
            host: device.host.into(),
            gpu: device.gpu.into(),
            ..Last::default()
        });
        if (&*last.host, &*last.gpu) != (device.host, device.gpu) {
            return None;
        }
        let times = std::mem::replace(&mut last.time, record.reading.time).zip(record.reading.time);
        let same_time = times.is_some_and(|(last, time)| last == time);
        // One machine's label may change too, but then as its time goes on.
        let goes_on = times.is_some_and(|(last, time)| time.millis() >= last.millis() + 500);
        let pairs = labels(cells).zip(&last.labels);
        let differing = pairs
            .filter(|(new, old)| new.0 == old.0 && new.1 != old.1)
            .map(|(new, _)| new)
            .next();
        if !labels(cells).eq(last.labels.iter().map(|(index, text)| (*index, &**text))) {
            last.labels = labels(cells)
                .map(|(index, text)| (index, text.into()))
                .collect();
        }
        let column =
            differing.and_then(|(index, _)| cells.columns().find(|&(other, _)| other == index));
        let sign = match (column, key) {
            (Some((_, column)), _) if !goes_on || key == Key::Gpu => {
                format!("differ in {}", excerpt(&column.name))
            }
            (None, Key::Gpu) if same_time => "have the same time".into(),
            _ => return None,
        };
        (*said, self.last) = (true, None);
        Some(format!(
            "{}: readings that name no {what} {sign}, and are taken to be of one; if they are not, give --map {}=COLUMN",
            self.section,
            key.name()
        ))
    }
}
