//! Which GPU a reading is of.
//!
//! A card is known by its UUID, and a place by its host and number. Cards are replaced and
//! moved, and many logs have no UUID, so the unit here is one card at one place: a placement.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use gputools_core::Result;
use gputools_core::card::{Device, Model};
use la_arena::{Arena, Idx};

use super::batch::{GPU_NAMES, MODEL, Packed};
use super::cover::{Cover, Span};
use super::spacing::Spacing;
use crate::groups::{Groups, Key};

/// A whole card, in the millionths in which shares are counted.
pub(crate) const WHOLE: u32 = 1_000_000;
/// No machine has more GPUs, and no card more places. Input that does must not take for ever.
const MOST_RELATIVES: usize = 1000;

pub(crate) type PlacementId = Idx<Placement>;

pub(crate) struct Placement {
    /// Its host, number, vGPU and UUID; and its `slurmjobid`, where each job numbers its own GPUs.
    pub key: Arc<Key>,
    /// The first placement at the same place.
    pub place: PlacementId,
    /// The first placement of the same card, if it has a UUID.
    pub card: Option<PlacementId>,
    /// The first placement of the same GPU. A card continues the readings with no UUID that came before it.
    pub gpu: PlacementId,
    sms: Option<u32>,
    /// The greatest share of its card that a MIG device has had, if that is known.
    pub share: Option<u32>,
    /// From the start of its first reading to the end of its last.
    pub life: Option<Span>,
    pub cover: Cover,
    /// The placements that may be the same GPU, so that a moment counts for only one of them.
    twins: Vec<PlacementId>,
    /// The devices that it may be part of.
    pub(super) wholes: Vec<PlacementId>,
    /// The devices that are certainly part of it.
    parts: Vec<PlacementId>,
    pub has_counted: bool,
    /// Whether any reading that has counted did not tell of holders.
    pub(super) lacks_holders: bool,
    /// Its latest reading in the input.
    pub(super) latest: Option<Packed>,
    pub(super) spacing: Spacing,
}

impl Placement {
    pub fn device(&self) -> Device<'_> {
        self.key.device()
    }

    /// The job within which its number holds, or the empty string.
    pub fn numbering_job(&self) -> &str {
        self.key.name(GPU_NAMES - 1)
    }

    fn overlaps(&self, (start, end): Span) -> bool {
        self.life
            .is_some_and(|(first, last)| first < end && start < last)
    }
}

/// `Some(true)` if `part` lies in `whole`, and `Some(false)` if it may: dcgmi does not tell an instance's GPU.
fn contains(whole: Device<'_>, part: Device<'_>) -> Option<bool> {
    let rest = part.gpu.strip_prefix(whole.gpu);
    let is_certain =
        rest.is_some_and(|rest| rest.starts_with(':') || rest.is_empty() && !part.vgpu.is_empty());
    let is_possible = part.gpu.starts_with("GPU-I:") && !whole.is_mig()
        || part.gpu.starts_with("GPU-CI:") && !whole.gpu.starts_with("GPU-CI:");
    (whole.vgpu.is_empty() && !whole.gpu.is_empty() && (is_certain || is_possible))
        .then_some(is_certain)
}

pub(crate) struct Gpus {
    pub all: Arena<Placement>,
    by_names: Groups<Option<PlacementId>>,
    by_place: Groups<Vec<PlacementId>>,
    by_card: Groups<Vec<PlacementId>>,
    /// Empty unless a moment counts for only one of a GPU and its MIG devices.
    by_host: Option<Groups<Vec<PlacementId>>>,
}

impl Index<PlacementId> for Gpus {
    type Output = Placement;

    #[inline]
    fn index(&self, id: PlacementId) -> &Placement {
        &self.all[id]
    }
}

impl IndexMut<PlacementId> for Gpus {
    #[inline]
    fn index_mut(&mut self, id: PlacementId) -> &mut Placement {
        &mut self.all[id]
    }
}

/// Adds `id` to a list. Gives the list's first member, and the latest of the earlier ones.
fn join(list: &mut Vec<PlacementId>, id: PlacementId) -> (PlacementId, Vec<PlacementId>) {
    let earlier = list.iter().rev().take(MOST_RELATIVES).copied().collect();
    list.push(id);
    (list.first().copied().unwrap_or(id), earlier)
}

impl Gpus {
    pub(super) fn new(sums_one_level: bool) -> Self {
        let most = if sums_one_level { 2_000_000 } else { 100_000 };
        Self {
            all: Arena::new(),
            by_names: Groups::up_to(most),
            by_place: Groups::up_to(most),
            by_card: Groups::up_to(most),
            by_host: sums_one_level.then(|| Groups::up_to(most)),
        }
    }

    /// The placement of a stream, and that stream's share of the card if it is of a MIG device.
    pub(super) fn find(&mut self, stream: &Key) -> Result<(PlacementId, Option<u32>)> {
        let names: Vec<_> = stream.names().take(GPU_NAMES).collect();
        let next = Idx::from_raw((self.all.len() as u32).into());
        let (key, id) = self.by_names.keyed_entry(&names, None)?;
        let (key, id) = (key.clone(), *id.get_or_insert(next));
        if id == next {
            self.add(key, id)?;
        }
        let mut wholes = self[id].wholes.iter().map(|&whole| &self[whole]);
        let card_sms = Some(stream.name(MODEL))
            .filter(|name| !name.is_empty())
            .and_then(Model::named)
            .map(|model| model.sms)
            .or_else(|| wholes.find_map(|whole| whole.sms.filter(|_| !whole.device().is_mig())));
        let share = stream
            .sms
            .zip(card_sms)
            .filter(|_| stream.device().is_mig());
        let share = share.map(|(sms, all)| {
            ((f64::from(sms) / f64::from(all)).min(1.0) * f64::from(WHOLE)).round() as u32
        });
        let placement = &mut self[id];
        placement.sms = stream.sms.or(placement.sms);
        placement.share = placement.share.max(share);
        Ok((id, share.or(placement.share)))
    }

    fn add(&mut self, key: Arc<Key>, id: PlacementId) -> Result<()> {
        let (device, job) = (key.device(), key.name(GPU_NAMES - 1));
        let (place, mut twins) = join(
            self.by_place
                .entry(&[device.host, device.gpu, device.vgpu, job], None)?,
            id,
        );
        let (mut card, mut gpu) = (None, id);
        if !device.uuid.is_empty() {
            // dcgm-exporter gives a MIG device the UUID of its card.
            let instance = match device.own_uuid() {
                Some(_) => "",
                None => device.gpu.trim_start_matches(char::is_numeric),
            };
            let names = [&device.uuid.to_ascii_lowercase(), device.vgpu, instance];
            let (first, elsewhere) = join(self.by_card.entry(&names, None)?, id);
            // The place has had readings, and none of them a UUID.
            let continues = twins == [place] && self[place].card.is_none();
            gpu = match first == id {
                true if continues => place,
                true => id,
                false => self[first].gpu,
            };
            twins.retain(|&other| self[other].card.is_none());
            twins.extend(elsewhere);
            card = Some(first);
        }
        for &twin in &twins {
            self[twin].twins.push(id);
        }
        let neighbours = match &mut self.by_host {
            Some(by_host) => join(by_host.entry(&[device.host, job], None)?, id).1,
            None => Vec::new(),
        };
        self.all.alloc(Placement {
            key,
            place,
            card,
            gpu,
            twins,
            sms: None,
            share: None,
            life: None,
            cover: Cover::default(),
            wholes: Vec::new(),
            parts: Vec::new(),
            has_counted: false,
            lacks_holders: false,
            latest: None,
            spacing: Spacing::default(),
        });
        for (whole, part) in neighbours
            .into_iter()
            .flat_map(|other| [(other, id), (id, other)])
        {
            if let Some(is_certain) = contains(self[whole].device(), self[part].device()) {
                self[part].wholes.push(whole);
                self[whole].parts.extend(is_certain.then_some(part));
            }
        }
        Ok(())
    }

    /// For a placement with no UUID, the card whose life at that place is nearest to `time`. Else `id` itself.
    #[inline]
    pub fn named(&self, id: PlacementId, time: Option<u64>) -> PlacementId {
        if self[id].card.is_some() {
            return id;
        }
        let distance = |&twin: &PlacementId| {
            let ((first, last), time) = self[twin].life.zip(time)?;
            Some(first.saturating_sub(time).max(time.saturating_sub(last)))
        };
        let twins = self[id].twins.iter().copied();
        twins
            .min_by_key(|twin| distance(twin).unwrap_or(u64::MAX))
            .unwrap_or(id)
    }

    fn other_levels(&self, id: PlacementId) -> impl Iterator<Item = &Placement> {
        self[id]
            .wholes
            .iter()
            .chain(&self[id].parts)
            .map(|&other| &self[other])
    }

    pub(super) fn twins(&self, id: PlacementId) -> impl Iterator<Item = &Placement> {
        self[id].twins.iter().map(|&twin| &self[twin])
    }

    /// Covers `span` if it follows the placement's latest reading and no other placement can have any of it.
    #[inline]
    pub(super) fn extend(&mut self, id: PlacementId, span: Span) -> bool {
        !self
            .twins(id)
            .chain(self.other_levels(id))
            .any(|other| other.overlaps(span))
            && self[id].cover.extend(span)
    }

    /// Covers the parts of `span` that are new, and gives them. Tells too whether another level has had some.
    pub(super) fn claim(&mut self, id: PlacementId, span: Span) -> (Vec<Span>, bool) {
        let subtract = |gaps: Vec<Span>, other: &Placement| match other.overlaps(span) {
            true => gaps
                .into_iter()
                .flat_map(|gap| other.cover.gaps(gap))
                .collect(),
            false => gaps,
        };
        let own = self.twins(id).fold(self[id].cover.gaps(span), subtract);
        let new = self.other_levels(id).fold(own.clone(), subtract);
        for &part in &new {
            self[id].cover.add(part);
        }
        let has_two_levels = new != own;
        (new, has_two_levels)
    }

    /// False if all of its time has counted for another level.
    pub fn is_listed(&self, id: PlacementId) -> bool {
        self[id].has_counted || !self.other_levels(id).any(|other| other.has_counted)
    }

    pub(super) fn has_unknown_card(&self) -> bool {
        let is_unknown =
            |one: &Placement| one.device().is_mig() && one.sms.is_some() && one.share.is_none();
        self.all.values().any(is_unknown)
    }
}
