//! The GPUs of a fleet, and how its MIG devices lie in them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use gputools_core::gpu::Model;

use super::cover::{Cover, Span};
use super::sample::{Sample, Stream};
use crate::Key;

#[derive(Default)]
pub(super) struct Device {
    /// That of its first stream.
    pub key: Option<Arc<Key>>,
    has_uuid: bool,
    sms: Option<u32>,
    /// Of its card; the greatest that it has had, if that is known.
    share: Option<f64>,
    /// From its first reading to its last.
    pub life: Option<Span>,
    /// The devices of one card have the same.
    board: usize,
    /// Those that may hold it, and those that it certainly holds.
    pub above: Vec<usize>,
    pub below: Vec<usize>,
    pub cover: Cover,
    /// By the start of a period, the milliseconds that it has counted, times its share.
    pub covered: BTreeMap<u64, f64>,
    pub has_counted: bool,
    /// Some of that time by readings that do not tell of holders.
    pub lacks_holders: bool,
    /// Samples with no window, which wait to be sorted.
    pub loose: Vec<Sample>,
    /// Those that came after no other, so far.
    pub heads: Vec<Sample>,
    /// The latest gaps between them, and the latest time.
    pub gaps: Vec<u64>,
    pub last: Option<u64>,
}

impl Device {
    pub fn share(&self) -> f64 {
        self.share.unwrap_or(1.0)
    }

    pub fn names(&self) -> gputools_core::gpu::Device<'_> {
        self.key
            .as_ref()
            .map(|key| Stream(key).device())
            .unwrap_or_default()
    }

    /// `Some(true)` if it holds `other`, and `Some(false)` if it may: dcgmi does not tell an instance's GPU.
    fn holds(&self, other: &Self) -> Option<bool> {
        let (own, other) = (self.names(), other.names());
        let is_within = other
            .gpu
            .strip_prefix(own.gpu)
            .is_some_and(|rest| rest.starts_with(':') || rest.is_empty() && !other.vgpu.is_empty());
        let may = other.gpu.starts_with("GPU-I:") && !own.is_mig()
            || other.gpu.starts_with("GPU-CI:") && !own.gpu.starts_with("GPU-CI:");
        (own.vgpu.is_empty() && !own.gpu.is_empty() && (is_within || may)).then_some(is_within)
    }
}

#[derive(Default)]
pub(super) struct Devices {
    pub all: Vec<Device>,
    by_uuid: HashMap<(String, String), usize>,
    by_number: HashMap<[String; 3], usize>,
    by_host: HashMap<String, Vec<usize>>,
    boards: HashMap<[String; 2], usize>,
    /// A MIG device has had to count as a GPU.
    pub has_unknown_card: bool,
}

impl Devices {
    /// A UUID tells best, but older logs of the same GPU have only its number.
    /// Gives this stream's share of the card too.
    pub fn find(&mut self, key: &Arc<Key>) -> (usize, f64) {
        let names = Stream(key).device();
        let number = [names.host, names.gpu, names.vgpu].map(String::from);
        let uuid = names
            .own_uuid()
            .map(|uuid| (uuid.to_ascii_lowercase(), names.vgpu.into()));
        // With no host, a number does not tell one machine's GPU from another's.
        let may_be = |&index: &usize| {
            uuid.is_none()
                || !names.host.is_empty()
                    && self.all.get(index).is_some_and(|device| !device.has_uuid)
        };
        let known = uuid
            .as_ref()
            .and_then(|uuid| self.by_uuid.get(uuid))
            .copied();
        let index = known
            .or(self.by_number.get(&number).copied().filter(may_be))
            .unwrap_or_else(|| self.add(key));
        self.by_number.entry(number).or_insert(index);
        let card = self.all.get(index).and_then(|device| {
            let named = Model::named(Stream(key).card()).map(|model| model.sms);
            let mut wholes = device
                .above
                .iter()
                .filter_map(|&other| self.all.get(other))
                .filter(|other| !other.names().is_mig());
            named.or_else(|| wholes.find_map(|whole| whole.sms))
        });
        let share = key
            .sms
            .zip(card)
            .filter(|_| names.is_mig())
            .map(|(sms, card)| (f64::from(sms) / f64::from(card)).min(1.0));
        self.by_uuid.extend(uuid.clone().map(|uuid| (uuid, index)));
        let Some(device) = self.all.get_mut(index) else {
            return (index, 1.0);
        };
        (device.has_uuid, device.sms) = (device.has_uuid || uuid.is_some(), key.sms.or(device.sms));
        device.share = if share > device.share {
            share
        } else {
            device.share
        };
        self.has_unknown_card |= names.is_mig() && key.sms.is_some() && device.share.is_none();
        (index, share.unwrap_or(device.share()))
    }

    fn add(&mut self, key: &Arc<Key>) -> usize {
        /// No machine has more. Input that does must not take for ever.
        const MOST_NEIGHBOURS: usize = 1000;
        let (index, names) = (self.all.len(), Stream(key).device());
        let mut device = Device {
            key: Some(key.clone()),
            board: index,
            ..Device::default()
        };
        let neighbours = self.by_host.entry(names.host.into()).or_default();
        for &place in neighbours.iter().rev().take(MOST_NEIGHBOURS) {
            let Some(other) = self.all.get_mut(place) else {
                continue;
            };
            if let Some(is_certain) = other.holds(&device) {
                device.above.push(place);
                other.below.extend(is_certain.then_some(index));
                device.board = if is_certain {
                    other.board
                } else {
                    device.board
                };
            } else if let Some(is_certain) = device.holds(other) {
                other.above.push(index);
                device.below.extend(is_certain.then_some(place));
                device.board = if is_certain {
                    other.board
                } else {
                    device.board
                };
            }
        }
        let number = names
            .gpu
            .split(':')
            .next()
            .filter(|number| number.parse::<u32>().is_ok() && names.vgpu.is_empty());
        if let Some(number) = number.filter(|_| names.is_mig() || !names.host.is_empty()) {
            device.board = *self
                .boards
                .entry([names.host, number].map(String::from))
                .or_insert(device.board);
        }
        neighbours.push(index);
        self.all.push(device);
        index
    }

    /// Whether it stands for itself, and not only for a level that is summed in its place.
    pub fn is_listed(&self, index: usize) -> bool {
        self.all.get(index).is_some_and(|device| {
            let mut others = device
                .above
                .iter()
                .chain(&device.below)
                .filter_map(|&other| self.all.get(other));
            device.has_counted || !others.any(|other| other.has_counted)
        })
    }

    /// How many GPUs these make. A card that takes another's place, or a slice that is cut anew, adds nothing.
    pub fn count(devices: &[&Device]) -> f64 {
        let mut boards = BTreeMap::<usize, Vec<&Device>>::new();
        for &device in devices {
            boards.entry(device.board).or_default().push(device);
        }
        let most_at_once = |devices: &Vec<&Device>| {
            // The window that holds a change may be in the lives of both.
            let turns = devices.iter().flat_map(|device| {
                let (start, end) = device.life.unwrap_or((0, u64::MAX));
                [
                    (start + (end - start) / 100, device.share()),
                    (end.max(start + 1), -device.share()),
                ]
            });
            let mut turns: Vec<_> = turns.collect();
            turns.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let (_, most) = turns.iter().fold((0.0, 0.0), |(now, most), (_, change)| {
                (now + change, f64::max(most, now + change))
            });
            if devices.iter().any(|device| device.share.is_some()) {
                most.min(1.0)
            } else {
                most
            }
        };
        boards.values().map(most_at_once).sum()
    }
}
