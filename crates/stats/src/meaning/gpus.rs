//! Which GPU a reading is of.
//!
//! A card is known by its UUID, and a place by its host and number. Cards are replaced and
//! moved, and many logs have no UUID, so a [`Gpu`] here is one card at one place.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use gputools_core::Result;
use gputools_core::card::{Device, Model};
use gputools_core::units::Time;
use la_arena::{Arena, Idx};

use super::conflicts::Conflicts;
use super::cover::{Cover, Span};
use crate::groups::{Groups, Names};

/// The names of labels begin with the GPU's host, number, vGPU, UUID and `slurmjobid`. A MIG device's
/// model and profile follow, and then the values of the selection's keys.
const GPU_NAMES: usize = 5;
pub(super) const MODEL: usize = GPU_NAMES;
/// A whole card, in the millionths in which shares are counted.
pub(crate) const WHOLE: u32 = 1_000_000;
/// No machine has more GPUs, and no card more places. Input that does must not take for ever.
const MOST_RELATIVES: usize = 1000;

pub(crate) type GpuId = Idx<Gpu>;

pub struct Gpu {
    /// Its host, number, vGPU and UUID; and its `slurmjobid`, where each job numbers its own GPUs.
    pub(crate) names: Arc<Names>,
    /// The first GPU at the same place.
    pub(crate) place: GpuId,
    /// The first GPU that was the same card, if it has a UUID.
    pub(crate) card: Option<GpuId>,
    /// The GPU that it continues, or else itself. A card continues the readings with no UUID that came before it.
    pub(crate) origin: GpuId,
    sms: Option<u32>,
    /// The greatest share of its card that a MIG device has had, if that is known.
    pub(crate) share: Option<u32>,
    /// From the start of its first reading to the end of its last.
    pub(crate) life: Option<Span>,
    pub(crate) cover: Cover,
    /// The others that may be the same GPU, so that a moment counts for only one of them.
    twins: Vec<GpuId>,
    /// The devices that it may be part of.
    pub(super) wholes: Vec<GpuId>,
    /// The devices that are certainly part of it.
    parts: Vec<GpuId>,
    pub(crate) has_counted: bool,
    /// Whether any reading that has counted did not tell of holders.
    pub(super) lacks_holders: bool,
    /// The time that has counted with only utilization.
    pub(super) without_activity: Cover,
    /// The time of its readings that are outages.
    pub(super) outages: Cover,
    pub(super) conflicts: Conflicts,
}

impl Gpu {
    pub(crate) fn device(&self) -> Device<'_> {
        self.names.device()
    }

    /// The job within which its number holds, or the empty string.
    pub(crate) fn numbering_job(&self) -> &str {
        self.names.name(GPU_NAMES - 1)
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

pub struct Gpus {
    pub(crate) all: Arena<Gpu>,
    by_names: Groups<Option<GpuId>>,
    by_place: Groups<Vec<GpuId>>,
    by_card: Groups<Vec<GpuId>>,
    /// Empty unless a moment counts for only one of a GPU and its MIG devices.
    by_host: Option<Groups<Vec<GpuId>>>,
}

impl Index<GpuId> for Gpus {
    type Output = Gpu;

    #[inline]
    fn index(&self, id: GpuId) -> &Gpu {
        &self.all[id]
    }
}

impl IndexMut<GpuId> for Gpus {
    #[inline]
    fn index_mut(&mut self, id: GpuId) -> &mut Gpu {
        &mut self.all[id]
    }
}

/// Adds `id` to a list. Gives the list's first member, and the latest of the earlier ones.
fn join(list: &mut Vec<GpuId>, id: GpuId) -> (GpuId, Vec<GpuId>) {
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

    /// The GPU of some labels, and its share of the card if it is a MIG device.
    pub(super) fn find(&mut self, labels: &Names) -> Result<(GpuId, Option<u32>)> {
        let names: Vec<_> = labels.names().take(GPU_NAMES).collect();
        let next = Idx::from_raw((self.all.len() as u32).into());
        let (key, id) = self.by_names.keyed_entry(&names, None)?;
        let (key, id) = (key.clone(), *id.get_or_insert(next));
        if id == next {
            self.add(key, id)?;
        }
        let mut wholes = self[id].wholes.iter().map(|&whole| &self[whole]);
        let card_sms = Some(labels.name(MODEL))
            .filter(|name| !name.is_empty())
            .and_then(Model::named)
            .map(|model| model.sms)
            .or_else(|| wholes.find_map(|whole| whole.sms.filter(|_| !whole.device().is_mig())));
        let share = Model::sms_of_slice(labels.name(MODEL), labels.name(MODEL + 1))
            .or(labels.sms)
            .zip(card_sms)
            .filter(|_| labels.device().is_mig());
        let share = share.map(|(sms, all)| {
            ((f64::from(sms) / f64::from(all)).min(1.0) * f64::from(WHOLE)).round() as u32
        });
        let gpu = &mut self[id];
        gpu.sms = labels.sms.or(gpu.sms);
        gpu.share = gpu.share.max(share);
        Ok((id, share.or(gpu.share)))
    }

    fn add(&mut self, key: Arc<Names>, id: GpuId) -> Result<()> {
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
                false => self[first].origin,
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
        self.all.alloc(Gpu {
            names: key,
            place,
            card,
            origin: gpu,
            twins,
            sms: None,
            share: None,
            life: None,
            cover: Cover::default(),
            wholes: Vec::new(),
            parts: Vec::new(),
            has_counted: false,
            lacks_holders: false,
            outages: Cover::default(),
            without_activity: Cover::default(),
            conflicts: Conflicts::default(),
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

    /// For a GPU with no UUID, the card whose life at that place is nearest to `time`. Else `id` itself.
    #[inline]
    pub(crate) fn named(&self, id: GpuId, time: Option<Time>) -> GpuId {
        if self[id].card.is_some() || self[id].twins.is_empty() {
            return id;
        }
        let distance = |&twin: &GpuId| {
            let ((first, last), time) = self[twin].life.zip(time.map(Time::millis))?;
            Some(first.saturating_sub(time).max(time.saturating_sub(last)))
        };
        let twins = self[id].twins.iter().copied();
        twins
            .min_by_key(|twin| distance(twin).unwrap_or(u64::MAX))
            .unwrap_or(id)
    }

    fn other_levels(&self, id: GpuId) -> impl Iterator<Item = &Gpu> {
        self[id]
            .wholes
            .iter()
            .chain(&self[id].parts)
            .map(|&other| &self[other])
    }

    pub(super) fn twins(&self, id: GpuId) -> impl Iterator<Item = &Gpu> {
        self[id].twins.iter().map(|&twin| &self[twin])
    }

    /// Covers `span` if it follows the GPU's latest reading and no other GPU can have any of it.
    #[inline]
    pub(super) fn extend(&mut self, id: GpuId, span: Span) -> bool {
        !self
            .twins(id)
            .chain(self.other_levels(id))
            .any(|other| other.overlaps(span))
            && self[id].cover.extend(span)
    }

    /// Covers the parts of `span` that are new, and gives them. Tells too whether another level has had some.
    pub(super) fn claim(&mut self, id: GpuId, span: Span) -> (Vec<Span>, bool) {
        let subtract = |gaps: Vec<Span>, other: &Gpu| match other.overlaps(span) {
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
    pub(crate) fn is_listed(&self, id: GpuId) -> bool {
        self[id].has_counted || !self.other_levels(id).any(|other| other.has_counted)
    }

    /// Forgets which moments of a GPU have counted, as its clock has started over.
    pub(crate) fn start_over(&mut self, id: GpuId) {
        let origin = self[id].origin;
        (self[id].cover, self[id].outages) = Default::default();
        self[origin].conflicts = Conflicts::default();
    }

    pub(crate) fn has_unknown_card(&self) -> bool {
        let is_unknown =
            |one: &Gpu| one.device().is_mig() && one.has_counted && one.share.is_none();
        self.all.values().any(is_unknown)
    }
}
