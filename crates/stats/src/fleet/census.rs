//! How many GPUs a group has, and how much of their time has readings.
//!
//! What is counted is a slot: a host and a number, whichever cards have been there. Where
//! those two do not tell cards apart, each card is a slot of its own.

use std::collections::HashMap;

use la_arena::ArenaMap;

use crate::meaning::{ALL_TIME, Cover, Gpu, GpuId, Gpus, Span, WHOLE};

struct Position {
    /// The first GPU in the same slot.
    slot: GpuId,
    /// The first GPU on the same board, which is a card with its MIG devices.
    board: GpuId,
}

pub(super) struct Census<'a> {
    pub gpus: &'a Gpus,
    positions: ArenaMap<GpuId, Position>,
    /// The GPUs in each slot.
    slots: ArenaMap<GpuId, Vec<GpuId>>,
    /// For each GPU, the span that it was last asked about, and its covered milliseconds in that.
    covered: ArenaMap<GpuId, (Span, u64)>,
}

/// Whether cards have been at one place at once, as when each container numbers its GPUs from 0.
fn are_concurrent(cards: &[&Gpu]) -> bool {
    let mut any = Cover::default();
    for span in cards.iter().flat_map(|card| card.cover.within(ALL_TIME)) {
        any.take(span);
    }
    let sum: u64 = cards
        .iter()
        .map(|card| card.cover.millis_within(ALL_TIME))
        .sum();
    // The window in which a card is changed may be logged for both cards.
    sum - sum / 100 > any.millis_within(ALL_TIME)
        || cards
            .iter()
            .any(|card| card.has_counted && card.life.is_none())
}

fn share(gpu: &Gpu) -> u64 {
    gpu.share.unwrap_or(WHOLE).into()
}

/// The millionths of a GPU that the devices on one board make. Slices of unknown size count as a GPU each.
fn board_share(devices: &[(GpuId, &Gpu)]) -> u64 {
    let sum: u64 = devices.iter().map(|(_, device)| share(device)).sum();
    match devices.iter().any(|(_, device)| device.share.is_some()) {
        true => sum.min(WHOLE.into()),
        false => sum,
    }
}

impl<'a> Census<'a> {
    pub fn new(gpus: &'a Gpus) -> Self {
        let mut places = ArenaMap::<_, Vec<GpuId>>::new();
        for (id, gpu) in gpus.all.iter() {
            places.entry(gpu.place).or_default().push(id);
        }
        let mut census = Self {
            gpus,
            positions: ArenaMap::new(),
            slots: ArenaMap::new(),
            covered: ArenaMap::new(),
        };
        let mut boards = HashMap::new();
        for (place, ids) in places.iter() {
            let device = gpus[place].device();
            let cards: Vec<_> = ids
                .iter()
                .map(|&id| &gpus[id])
                .filter(|one| one.card.is_some())
                .collect();
            let is_one_slot = cards.len() < 2
                || !device.host.is_empty() && !device.gpu.is_empty() && !are_concurrent(&cards);
            let number = device
                .gpu
                .split(':')
                .next()
                .filter(|number| number.parse::<u32>().is_ok());
            let board = *boards
                .entry((device.host, number.unwrap_or(device.gpu)))
                .or_insert(place);
            for &id in ids {
                let own = gpus.named(id, None);
                let (slot, board) = if is_one_slot {
                    (place, board)
                } else {
                    (own, own)
                };
                census.positions.insert(id, Position { slot, board });
                census.slots.entry(slot).or_default().push(id);
            }
        }
        census
    }

    /// The GPUs of each slot that any of `members` is in.
    pub fn slots(&self, members: &[GpuId]) -> Vec<&[GpuId]> {
        let mut slots: Vec<_> = members
            .iter()
            .filter_map(|&id| Some(self.positions.get(id)?.slot))
            .collect();
        slots.sort_unstable();
        slots.dedup();
        slots
            .iter()
            .filter_map(|slot| Some(self.slots.get(*slot)?.as_slice()))
            .collect()
    }

    /// The most GPUs that `members` have been at once, or `None` if each job numbers its own GPUs.
    ///
    /// A GPU that falls silent keeps its slot. A card that moves, a card that takes
    /// another's slot, and a slice that is cut anew add nothing.
    pub fn count(&self, members: &[GpuId]) -> Option<f64> {
        if members
            .iter()
            .any(|&id| !self.gpus[id].numbering_job().is_empty())
        {
            return None;
        }
        let life = |id: GpuId| self.gpus[id].life.unwrap_or(ALL_TIME);
        // A card counts for a host from its first reading there. It does so again at its last, as it may
        // have been in another host in between.
        let events = members.iter().flat_map(|&id| {
            let (start, end) = life(id);
            [(start + (end - start) / 100, true, id), (end, false, id)]
        });
        let mut events: Vec<_> = events.collect();
        events.sort_unstable();
        let mut boards = HashMap::<GpuId, Vec<(GpuId, &Gpu)>>::new();
        let (mut board_of_card, mut total, mut most) = (HashMap::new(), 0, 0);
        for (time, is_arrival, id) in events {
            let (gpu, Position { slot, board }) = (&self.gpus[id], self.positions.get(id)?);
            let former = gpu.card.and_then(|card| board_of_card.insert(card, *board));
            if let Some(devices) = former.and_then(|former| boards.get_mut(&former)) {
                total -= board_share(devices);
                devices.retain(|(_, other)| other.card != gpu.card);
                total += board_share(devices);
            }
            let devices = boards.entry(*board).or_default();
            total -= board_share(devices);
            let has_ended = |other| is_arrival && life(other).1 <= time && life(other) != life(id);
            devices.retain(|&(other, _)| {
                self.positions
                    .get(other)
                    .is_some_and(|other| other.slot != *slot)
                    && !has_ended(other)
            });
            devices.push((id, gpu));
            total += board_share(devices);
            most = most.max(total);
        }
        Some(most as f64 / f64::from(WHOLE))
    }

    /// The GPU-milliseconds within `span` for which `members` have readings.
    pub fn covered(&mut self, members: &[GpuId], span: Span) -> f64 {
        let covered = |&id: &GpuId| {
            let known = self.covered.get(id).filter(|(asked, _)| *asked == span);
            let millis = known.map_or_else(
                || self.gpus[id].cover.millis_within(span),
                |&(_, millis)| millis,
            );
            self.covered.insert(id, (span, millis));
            millis as f64 * share(&self.gpus[id]) as f64
        };
        members.iter().map(covered).sum::<f64>() / f64::from(WHOLE)
    }
}
