//! Notices readings that name the same GPU, or none, and yet may be of several. Where they must be, the input is refused.

use gputools_core::units::Time;
use gputools_core::{Error, Key, Keys, Result};

use crate::cells::{Cells, map_option};
use crate::prefix::Prefix;
use crate::problems::{Problem, Problems};
use crate::record::Record;
use crate::text::excerpt;
use crate::text::number::{self, is_digits};

/// The rhythm of an input's rows is judged by so many at its start.
const FIRST_ROWS: u8 = 40;
/// No machine has more GPUs than this, so an id that takes longer to come back is none of theirs.
const LONGEST_ROUND: u8 = 16;
/// nvidia-smi writes the rows of one round within so many milliseconds of each other.
const SAME_ROUND: u64 = 100;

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
    /// Those of the first reading.
    first_labels: Vec<(usize, String)>,
    /// In how many rows in a row a label has changed, up to [`LONGEST_ROUND`].
    changes: u8,
    /// Whether the first label has come back within those changes.
    has_turns: bool,
    /// How many rows there have been, up to one more than [`FIRST_ROWS`].
    rows: u8,
    /// Within the first rows: the latest one's figures, and the milliseconds between the latest three.
    figures: [Option<f64>; 3],
    gaps: [u64; 2],
}

impl Last {
    /// Whether the first rows come in rounds, as those of several GPUs do: several of one time
    /// that differ, or a pause between two short gaps.
    fn shows_rounds(&mut self, gap: Option<u64>, record: &Record<'_>) -> bool {
        if self.rows > FIRST_ROWS {
            (self.figures, self.gaps) = Default::default();
            return false;
        }
        let figures = [Key::Active, Key::Busy, Key::MemoryUsed].map(|key| record.reading.get(key));
        let differs = std::mem::replace(&mut self.figures, figures) != figures;
        let Some(gap) = gap else { return false };
        let [short, pause] = self.gaps;
        self.gaps = [pause, gap];
        let longer = short.max(gap);
        gap == 0 && differs || short > 0 && longer <= SAME_ROUND && pause >= 5 * longer
    }
}

/// Whether a column's last word says that it holds an id.
fn names_id(column: &str) -> bool {
    const WORDS: [&str; 12] = [
        "id", "index", "idx", "slot", "num", "number", "no", "rank", "gpu", "device", "dev",
        "serial",
    ];
    let word = column.rsplit([' ', '_', '-']).next().unwrap_or_default();
    WORDS.iter().any(|own| own.eq_ignore_ascii_case(word))
}

/// The cells of no known meaning that could name a GPU or a machine: words, and small numbers that have no unit.
fn labels(cells: &Cells) -> impl Iterator<Item = (usize, &str)> {
    let unknown = cells.columns().filter(|(_, column)| match column.key() {
        Some(key) => matches!(key, Key::Gpu | Key::Name),
        None => !Keys::OF_HOLDERS.fit(&column.name),
    });
    let texts = unknown.filter_map(|(index, _)| Some((index, cells.text(index)?)));
    texts.filter(|(_, text)| {
        is_digits(text) && text.len() < 3
            || number::share(text.split(' ').next().unwrap_or(text)).is_none()
                && !number::is_missing(text)
    })
}

impl Mixing {
    pub fn begin(&mut self, input: &str) {
        (self.section, self.last) = (input.into(), None);
    }

    /// Tells `problems` of any new doubt that this reading raises, or refuses the input.
    #[inline]
    pub fn check(
        &mut self,
        record: &Record<'_>,
        prefix: &Prefix<'_>,
        problems: &mut Problems,
    ) -> Result<()> {
        let (device, mut doubts) = (&record.device, [None, None, None]);
        if prefix.other != 0 {
            doubts[0] = self.check_prefix(record, prefix);
        }
        if device.uuid.is_empty() && (device.host.is_empty() || device.gpu.is_empty()) {
            doubts[1] = self.check_sections(record);
            doubts[2] = self.check_labels(record)?;
        } else if doubts[0].is_none() {
            return Ok(());
        }
        doubts
            .into_iter()
            .flatten()
            .for_each(|doubt| problems.add(Problem::Warning(doubt)));
        Ok(())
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

    fn check_labels(&mut self, record: &Record<'_>) -> Result<Option<String>> {
        let (device, cells) = (&record.device, record.cells);
        let (key, what) = match device.gpu {
            "" => (Key::Gpu, "GPU"),
            _ => (Key::Host, "host"),
        };
        let refusal = |why: String| Err(Error::failed(why).about(&self.section));
        if device.gpu.len() > 2 && cells.name_of(Key::Gpu) == "index" {
            return refusal(format!(
                "'index' seems to number the rows, and not the GPUs; if so, give {}",
                map_option(Key::Gpu, "")
            ));
        }
        let last = self.last.get_or_insert_with(|| Last {
            host: device.host.into(),
            gpu: device.gpu.into(),
            first_labels: labels(cells)
                .map(|(index, text)| (index, text.into()))
                .collect(),
            ..Last::default()
        });
        if (&*last.host, &*last.gpu) != (device.host, device.gpu) || cells.names.denies(key) {
            return Ok(None);
        }
        let times = std::mem::replace(&mut last.time, record.reading.time).zip(record.reading.time);
        let gap = times.map(|(last, time)| time.millis().abs_diff(last.millis()));
        last.rows = (last.rows + 1).min(FIRST_ROWS + 1);
        let has_rounds = key == Key::Gpu && last.shows_rounds(gap, record);
        let name = |index| {
            cells
                .columns()
                .find(|&(other, _)| other == index)
                .map_or("", |(_, column)| &column.name)
        };
        let pairs = labels(cells).zip(&last.labels);
        let differing = pairs
            .filter(|(new, old)| new.0 == old.0 && new.1 != old.1)
            .map(|(new, _)| new);
        // Of the columns that differ, an id or a word is the likeliest to tell the rows apart.
        let differing =
            differing.min_by_key(|&(index, text)| (!names_id(name(index)), is_digits(text)));
        if !labels(cells).eq(last.labels.iter().map(|(index, text)| (*index, &**text))) {
            last.labels = labels(cells)
                .map(|(index, text)| (index, text.into()))
                .collect();
        }
        last.changes = if differing.is_some() {
            (last.changes + 1).min(LONGEST_ROUND + 1)
        } else {
            0
        };
        let Some((index, text)) = differing else {
            let why = "readings that name no GPU have about the same time; log index or uuid too. If all are of one GPU, give";
            return match has_rounds {
                true => refusal(format!("{why} {}", map_option(Key::Gpu, ""))),
                false => Ok(None),
            };
        };
        // A GPU's own labels may change too, and rows have numbers. But those do not take turns.
        let comes_back = last
            .first_labels
            .iter()
            .any(|first| (first.0, &*first.1) == (index, text));
        let (column, changes, is_second) = (name(index), last.changes, last.rows == 2);
        last.has_turns =
            comes_back && (2..=LONGEST_ROUND).contains(&changes) || last.has_turns && changes > 2;
        let is_together = gap == Some(0) && is_second
            || last.has_turns && gap.is_some_and(|gap| gap <= SAME_ROUND) && changes > 2;
        let is_certain = has_rounds
            || is_together && (names_id(column) || !is_digits(text))
            || key == Key::Gpu && names_id(column) && last.has_turns;
        let is_doubtful = gap.is_none_or(|gap| gap < 500 && is_second) && !self.has_told_of_labels;
        if !is_certain && !is_doubtful {
            return Ok(None);
        }
        let (option, differ) = (
            map_option(key, column),
            format!("readings that name no {what} differ in {}", excerpt(column)),
        );
        if is_certain {
            return refusal(format!(
                "{differ}; if that tells the {what}, give {option}, and else {}",
                map_option(key, "")
            ));
        }
        self.has_told_of_labels = true;
        Ok(Some(format!(
            "{}: {differ}, and are taken to be of one; if they are not, give {option}",
            self.section
        )))
    }
}
