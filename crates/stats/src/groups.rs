//! Something kept for each group of readings.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use foldhash::fast::RandomState;
use gputools_core::card::Device;
use gputools_core::text::is_same;
use gputools_core::{Error, Result};
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

/// What a group's readings have in common. Groups sort with node2 before node10.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct Names {
    /// The names one after another, and where each ends.
    text: Box<str>,
    ends: Box<[u32]>,
    /// Readings with the same names and another SM count are a group of their own.
    pub sms: Option<u32>,
}

impl Names {
    pub fn name(&self, index: usize) -> &str {
        self.names().nth(index).unwrap_or_default()
    }

    #[inline]
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.ends.iter().scan(0, |start, &end| {
            self.text
                .get(std::mem::replace(start, end as usize)..end as usize)
        })
    }

    /// The GPU, if the names begin with a GPU's host, number, vGPU and UUID.
    pub fn device(&self) -> Device<'_> {
        Device {
            host: self.name(0),
            gpu: self.name(1),
            vgpu: self.name(2),
            uuid: self.name(3),
        }
    }

    #[inline]
    pub(crate) fn is(&self, names: &[&str], sms: Option<u32>) -> bool {
        let same = |(a, b): (&str, &&str)| is_same(a, b);
        self.sms == sms && self.ends.len() == names.len() && self.names().zip(names).all(same)
    }
}

/// Cuts text into runs of digits and runs of other bytes. Each comes behind its count of digits, so that numbers sort by size.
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

impl Ord for Names {
    fn cmp(&self, other: &Self) -> Ordering {
        // A UUID's digits are no number.
        let is_uuid =
            |name: &str| name.len() == 40 && (name.starts_with("GPU-") || name.starts_with("MIG-"));
        let order = |(a, b): (&str, &str)| match (is_uuid(a), is_uuid(b)) {
            (false, false) => runs(a).cmp(runs(b)),
            (first, second) => (first, a).cmp(&(second, b)),
        };
        let differing = self.names().zip(other.names()).find(|(a, b)| a != b);
        differing.map_or_else(
            || (self.ends.len(), self.sms).cmp(&(other.ends.len(), other.sms)),
            order,
        )
    }
}

impl PartialOrd for Names {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub struct Groups<T> {
    most: usize,
    hasher: RandomState,
    table: HashTable<(u64, Arc<Names>, T)>,
}

impl<T: Default> Default for Groups<T> {
    fn default() -> Self {
        Self::up_to(100_000)
    }
}

impl<T: Default> Groups<T> {
    pub fn up_to(most: usize) -> Self {
        Self {
            most,
            hasher: RandomState::default(),
            table: HashTable::new(),
        }
    }

    /// The value of a group, which is made if it is new. Too many groups are an error.
    #[inline]
    pub fn entry(&mut self, names: &[&str], sms: Option<u32>) -> Result<&mut T> {
        self.keyed_entry(names, sms).map(|(_, value)| value)
    }

    #[inline]
    pub(crate) fn keyed_entry(
        &mut self,
        names: &[&str],
        sms: Option<u32>,
    ) -> Result<(&Arc<Names>, &mut T)> {
        let hash = self.hash(names, sms);
        let (_, key, value) = match self
            .table
            .find_entry(hash, |(_, key, _)| key.is(names, sms))
        {
            Ok(entry) => entry.into_mut(),
            Err(absent) => Self::insert(absent.into_table(), self.most, hash, names, sms)?,
        };
        Ok((key, value))
    }

    #[inline]
    fn hash(&self, names: &[&str], sms: Option<u32>) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        for name in names.iter().filter(|name| !name.is_empty()) {
            hasher.write(name.as_bytes());
        }
        hasher.write_u32(sms.unwrap_or(0));
        hasher.finish()
    }

    pub(crate) fn get(&self, key: &Names) -> Option<&T> {
        let hash = self.hash(&Vec::from_iter(key.names()), key.sms);
        let (.., value) = self.table.find(hash, |(_, own, _)| **own == *key)?;
        Some(value)
    }

    #[cold]
    fn insert<'a>(
        table: &'a mut HashTable<(u64, Arc<Names>, T)>,
        most: usize,
        hash: u64,
        names: &[&str],
        sms: Option<u32>,
    ) -> Result<&'a mut (u64, Arc<Names>, T)> {
        if table.len() >= most {
            return Err(Error::failed(format!(
                "more than {most} different GPUs or groups; split the input by host"
            )));
        }
        let key = Names {
            text: names.concat().into(),
            ends: names
                .iter()
                .scan(0, |end, name| {
                    *end += name.len() as u32;
                    Some(*end)
                })
                .collect::<Vec<_>>()
                .into(),
            sms,
        };
        let entry = table.insert_unique(hash, (hash, key.into(), T::default()), |(hash, ..)| *hash);
        Ok(entry.into_mut())
    }

    pub fn entry_of(&mut self, key: &Names) -> Result<&mut T> {
        self.entry(&key.names().collect::<Vec<_>>(), key.sms)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<Names>, &T)> {
        self.table.iter().map(|(_, key, value)| (key, value))
    }

    /// The groups, in no order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Arc<Names>, &mut T)> {
        self.table.iter_mut().map(|(_, key, value)| (&*key, value))
    }

    pub fn sorted(&mut self) -> Vec<(&Arc<Names>, &mut T)> {
        let mut groups: Vec<_> = self.iter_mut().collect();
        groups.sort_unstable_by_key(|&(key, _)| key);
        groups
    }
}
