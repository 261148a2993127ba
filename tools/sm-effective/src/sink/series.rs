//! Something kept for each GPU that the input names.

use std::cmp::Ordering;
use std::collections::HashMap;

use gputools_core::Error;

use crate::layout::Rejection;
use crate::reading::Place;

const MOST_GPUS: usize = 100_000;
const LONGEST_NAMES: usize = 1000;

/// Keeps what is held for each GPU within bounds.
pub fn check_limits(gpus: usize, place: &Place<'_>) -> Result<(), Rejection> {
    if gpus > MOST_GPUS {
        return Err(Rejection::Fatal(Error::failed(format!(
            "more than {MOST_GPUS} different GPUs; split the input by host"
        ))));
    }
    if place.host.len() + place.gpu.len() + place.uuid.len() > LONGEST_NAMES {
        return Err(Rejection::Line(format!(
            "host, gpu and uuid have more than {LONGEST_NAMES} bytes"
        )));
    }
    Ok(())
}

/// A [`Place`] that is kept. Under one number, another UUID or size is another GPU.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id {
    pub host: Box<str>,
    pub gpu: Box<str>,
    pub uuid: Box<str>,
    pub sms: Option<u32>,
}

impl Id {
    #[inline]
    fn is(&self, place: &Place<'_>, sms: Option<u32>) -> bool {
        // For a few bytes, a loop is quicker than a call to memcmp.
        let same =
            |a: &str, b: &str| a.len() == b.len() && a.bytes().zip(b.bytes()).all(|(a, b)| a == b);
        self.sms == sms
            && same(&self.gpu, place.gpu)
            && same(&self.host, place.host)
            && same(&self.uuid, place.uuid)
    }

    /// By host and GPU, with node2 before node10.
    pub fn order(&self, other: &Self) -> Ordering {
        let names = natural(&self.host, &other.host).then_with(|| natural(&self.gpu, &other.gpu));
        names.then_with(|| (&self.uuid, self.sms).cmp(&(&other.uuid, other.sms)))
    }
}

fn natural(a: &str, b: &str) -> Ordering {
    fn runs(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = text
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| {
            (
                run.iter().take_while(|byte| byte.is_ascii_digit()).count(),
                run,
            )
        })
    }
    runs(a).cmp(runs(b))
}

struct Entry<T> {
    id: Id,
    value: T,
    /// The entry that followed this one last time. Logs go round the same GPUs.
    next: usize,
}

#[derive(Default)]
pub struct Series<T> {
    entries: Vec<Entry<T>>,
    positions: HashMap<Id, usize>,
    last: usize,
}

impl<T: Default> Series<T> {
    #[inline]
    pub fn entry(&mut self, place: &Place<'_>, sms: Option<u32>) -> Result<&mut T, Rejection> {
        let guess = self.entries.get(self.last).map_or(0, |entry| entry.next);
        self.last = match self.entries.get(guess) {
            Some(entry) if entry.id.is(place, sms) => guess,
            _ => self.look_up(place, sms)?,
        };
        let entry = self
            .entries
            .get_mut(self.last)
            .map(|entry| &mut entry.value);
        entry.ok_or_else(|| Rejection::Fatal(Error::failed("a GPU's entry is missing")))
    }

    fn look_up(&mut self, place: &Place<'_>, sms: Option<u32>) -> Result<usize, Rejection> {
        let id = Id {
            host: place.host.into(),
            gpu: place.gpu.into(),
            uuid: place.uuid.into(),
            sms,
        };
        let position = self
            .positions
            .get(&id)
            .copied()
            .unwrap_or(self.entries.len());
        if position == self.entries.len() {
            check_limits(position + 1, place)?;
            self.positions.insert(id.clone(), position);
            self.entries.push(Entry {
                id,
                value: T::default(),
                next: position,
            });
        }
        if let Some(last) = self.entries.get_mut(self.last) {
            last.next = position;
        }
        Ok(position)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Id, &mut T)> {
        self.entries
            .iter_mut()
            .map(|entry| (&entry.id, &mut entry.value))
    }
}
