//! Samples that have no time stamp. They belong together for as long as their scrape goes on.

use foldhash::HashMap;
use gputools_core::units::Time;

use super::identity::Point;

/// The lines of one scrape get their prefixes within so many milliseconds.
const LONGEST_SCRAPE: u64 = 5000;

/// What one scrape has said of one GPU so far.
#[derive(Clone, Default)]
pub struct Scrape {
    pub host: String,
    /// The time in the prefix of its first line.
    pub time: Option<Time>,
    pub points: Vec<Point>,
    /// For each point, how many headers had come before it.
    headers: Vec<u64>,
}

impl Scrape {
    /// A row of a table has all its points at once.
    pub fn whole(host: &str, time: Option<Time>, points: Vec<Point>) -> Self {
        Self {
            host: host.into(),
            time,
            points,
            headers: Vec::new(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Scrapes {
    open: Vec<Scrape>,
    by_key: HashMap<(u64, String), usize>,
    /// How many `# TYPE` and `# HELP` lines there have been.
    pub headers: u64,
    /// Whether a series has come twice under one header, which then does not mark a scrape.
    are_headers_rare: bool,
}

/// Two are equal if they treat all later points alike.
impl PartialEq for Scrapes {
    fn eq(&self, other: &Self) -> bool {
        let essence = |all: &Self| {
            let points = all
                .open
                .iter()
                .flat_map(|scrape| scrape.points.iter().zip(&scrape.headers));
            let points = points.map(|((series, value), &headers)| {
                (
                    series.gpu,
                    series.quantity,
                    series.labels_hash,
                    *value,
                    headers == all.headers,
                )
            });
            let times = Vec::from_iter(all.open.iter().map(|scrape| scrape.time));
            (
                all.headers > 0,
                all.are_headers_rare,
                times,
                Vec::from_iter(points),
            )
        };
        self.by_key == other.by_key && essence(self) == essence(other)
    }
}

impl Scrapes {
    /// Adds a point. If that begins its GPU's next scrape, the one before is moved into `ended`, and the result is true.
    pub fn add(
        &mut self,
        point: Point,
        host: &str,
        time: Option<Time>,
        ended: &mut Scrape,
    ) -> bool {
        let (series, value) = &point;
        let index = *self
            .by_key
            .entry((series.gpu, host.into()))
            .or_insert(self.open.len());
        self.open
            .resize_with(self.open.len().max(index + 1), Scrape::default);
        let Some(scrape) = self.open.get_mut(index) else {
            return false;
        };
        let mut alike = scrape
            .points
            .iter()
            .zip(&scrape.headers)
            .filter(|((other, _), _)| other.quantity == series.quantity);
        // A GPU that pods share has a line for each of them, with the same value.
        let is_next = alike.any(|((other, other_value), &headers)| {
            let is_repeated = other.labels_hash == series.labels_hash;
            self.are_headers_rare |= is_repeated && headers == self.headers;
            let has_headers = self.headers > 0 && !self.are_headers_rare;
            is_repeated || headers != self.headers || other_value != value && !has_headers
        });
        let is_late = time
            .zip(scrape.time)
            .is_some_and(|(time, first)| time.millis().abs_diff(first.millis()) > LONGEST_SCRAPE);
        let is_over = is_next || is_late || scrape.points.is_empty() || scrape.points.len() > 1000;
        if is_over {
            std::mem::swap(scrape, ended);
            host.clone_into(&mut scrape.host);
            scrape.time = time;
            scrape.points.clear();
            scrape.headers.clear();
        }
        scrape.points.push(point);
        scrape.headers.push(self.headers);
        is_over
    }

    /// How many GPUs have an open scrape.
    pub fn gpus(&self) -> usize {
        self.open.len()
    }

    pub fn take(&mut self) -> Vec<Scrape> {
        std::mem::take(self).open
    }
}
