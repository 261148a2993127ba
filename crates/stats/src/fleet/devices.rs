//! The GPUs of a fleet, and how its MIG devices lie in them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use gputools_core::gpu::Model;

use super::cover::Cover;
use super::sample::{Sample, Stream};
use crate::Key;

#[derive(Default)]
pub(super) struct Device {
    /// That of its first stream.
    pub key: Option<Arc<Key>>,
    has_uuid: bool,
    sms: Option<u32>,
    /// Of its card.
    pub share: f64,
    /// The devices of one card have the same.
    board: usize,
    /// Those that may hold it, and those that it certainly holds.
    pub above: Vec<usize>,
    pub below: Vec<usize>,
    pub cover: Cover,
    /// By the start of a period, the milliseconds that it has counted.
    pub covered: BTreeMap<u64, u64>,
    pub has_counted: bool,
    /// Samples with no window, which wait to be sorted.
    pub loose: Vec<Sample>,
    /// Those that came after no other, so far.
    pub heads: Vec<Sample>,
    /// The usual time between them, and the latest.
    pub spacing: Option<u64>,
    pub last: Option<u64>,
}

impl Device {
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
    pub fn find(&mut self, key: &Arc<Key>) -> usize {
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
        if let Some(device) = self.all.get_mut(index) {
            (device.has_uuid, device.sms) =
                (device.has_uuid || uuid.is_some(), key.sms.or(device.sms));
            match key.sms.zip(card).filter(|_| names.is_mig()) {
                Some((sms, card)) => device.share = (f64::from(sms) / f64::from(card)).min(1.0),
                None => {
                    self.has_unknown_card |=
                        names.is_mig() && key.sms.is_some() && device.share == 1.0
                }
            }
        }
        self.by_uuid.extend(uuid.map(|uuid| (uuid, index)));
        index
    }

    fn add(&mut self, key: &Arc<Key>) -> usize {
        /// No machine has more. Input that does must not take for ever.
        const MOST_NEIGHBOURS: usize = 1000;
        let (index, names) = (self.all.len(), Stream(key).device());
        let mut device = Device {
            key: Some(key.clone()),
            share: 1.0,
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
        if let Some((number, _)) = names
            .gpu
            .split_once(':')
            .filter(|(number, _)| number.parse::<u32>().is_ok())
        {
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

    /// How many GPUs these make. Slices that were cut anew are still one card at most.
    pub fn count(devices: &[&Device]) -> f64 {
        let (mut boards, mut of_no_card) = (BTreeMap::<usize, f64>::new(), 0.0);
        for device in devices {
            match device.share == 1.0 && device.names().is_mig() {
                true => of_no_card += 1.0,
                false => *boards.entry(device.board).or_default() += device.share,
            }
        }
        boards
            .values()
            .fold(of_no_card, |sum, share| sum + share.min(1.0))
    }
}
