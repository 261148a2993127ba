//! The time that a reading covers if it has no window: that since the one before.

use gputools_core::Result;

use super::Fleet;
use super::sample::Sample;

/// So many wait to be sorted, of all GPUs together. In a Prometheus query's result,
/// a GPU has a series for each pod, and their times are mixed.
const MOST_LOOSE: usize = 1 << 19;
/// A gap of more than so many usual ones is an outage.
const MOST_STEPS: u64 = 3;

/// So many gaps on each side tell what is usual, since an interval may change.
const NEAR: usize = 6;

/// The usual gap around `place`, and the longest that is no outage. `has_own` says that the gap before that place
/// is the one in question. Two samplers make long and short gaps in turn, so it goes by the second longest.
fn spacing(gaps: &[u64], place: usize, has_own: bool) -> (u64, u64) {
    let before = gaps
        .iter()
        .take(place - usize::from(has_own && gaps.len() > 1))
        .rev()
        .take(NEAR);
    let mut near: Vec<u64> = before
        .chain(gaps.iter().skip(place).take(NEAR))
        .copied()
        .collect();
    near.sort_unstable();
    let [usual, long] = [
        near.len().saturating_sub(1) / 2,
        near.len().saturating_sub(2),
    ]
    .map(|index| near.get(index).copied().unwrap_or(0));
    (usual, MOST_STEPS * long)
}

fn by_time(samples: &[Sample]) -> impl Iterator<Item = (u64, &[Sample])> {
    let groups = samples.chunk_by(|a, b| a.time == b.time);
    groups.filter_map(|group| Some((group.first()?.time?, group)))
}

/// How many samples wait, and the device of the latest.
#[derive(Default)]
pub(super) struct Waiting(usize, usize);

impl Fleet<'_> {
    pub(super) fn add_loose(&mut self, number: usize, sample: Sample) -> Result<()> {
        let Some(device) = self.devices.all.get_mut(number) else {
            return Ok(());
        };
        device.loose.push(sample);
        let Waiting(count, latest) = self.waiting;
        if count < MOST_LOOSE {
            self.waiting = Waiting(count + 1, number);
            return Ok(());
        }
        // A GPU whose readings come on end is likely to have more.
        let kept = Some(device.loose.len()).filter(|&own| latest == number && own < MOST_LOOSE / 2);
        self.waiting = Waiting(kept.unwrap_or(0), number);
        let numbers = self.wholes_first().into_iter();
        numbers
            .filter(|&other| other != number || kept.is_none())
            .try_for_each(|number| self.sort_loose(number))
    }

    /// Where both have readings, a GPU counts and not its instances.
    fn wholes_first(&self) -> Vec<usize> {
        let mut numbers: Vec<usize> = (0..self.devices.all.len()).collect();
        numbers.sort_by_key(|&number| {
            self.devices
                .all
                .get(number)
                .map(|device| device.above.len())
        });
        numbers
    }

    /// Those of one time share what it covers: they are copies, or their clock is coarse.
    fn count_together(&mut self, time: u64, group: &[Sample], millis: u64) -> Result<()> {
        let has_value = |sample: &&Sample| !sample.active.is_nan();
        let count = group.iter().filter(has_value).count() as u64;
        let stand_in = group.first().filter(|_| count == 0);
        for (index, sample) in (0..).zip(group.iter().filter(has_value).chain(stand_in)) {
            let [start, end] = [index, index + 1].map(|place| millis * place / count.max(1));
            if start < end || millis == 0 {
                self.count(&Sample {
                    time: Some(time.saturating_sub(millis - end)),
                    millis: end - start,
                    ..*sample
                })?;
            }
        }
        Ok(())
    }

    fn sort_loose(&mut self, number: usize) -> Result<()> {
        let Some(device) = self.devices.all.get_mut(number) else {
            return Ok(());
        };
        let mut samples = std::mem::take(&mut device.loose);
        samples.sort_by_key(|sample| sample.time);
        let times = || by_time(&samples).map(|(time, _)| time);
        let known = device.gaps.len();
        let mut gaps = std::mem::take(&mut device.gaps);
        gaps.extend(times().zip(times().skip(1)).map(|(time, next)| next - time));
        let mut lengths = Vec::new();
        for (index, (time, group)) in by_time(&samples).enumerate() {
            let (usual, longest) = spacing(&gaps, known + index, index > 0);
            let gap = device
                .last
                .replace(time)
                .and_then(|last| time.checked_sub(last));
            let gap = gap.filter(|&gap| gap <= longest);
            if gap.is_none() {
                device.heads.extend(group.iter().map(|&sample| Sample {
                    millis: usual,
                    ..sample
                }));
            }
            lengths.push(gap.unwrap_or(0));
        }
        device.gaps = gaps.split_off(gaps.len().saturating_sub(NEAR));
        by_time(&samples)
            .zip(lengths)
            .filter(|&(_, millis)| millis > 0)
            .try_for_each(|((time, group), millis)| self.count_together(time, group, millis))
    }

    /// A reading that came after no other may follow one of another file. If not, it covers one usual step.
    pub(super) fn finish_loose(&mut self) -> Result<()> {
        for number in self.wholes_first() {
            self.sort_loose(number)?;
            let device = self.devices.all.get_mut(number);
            let mut heads = device
                .map(|device| std::mem::take(&mut device.heads))
                .unwrap_or_default();
            heads.sort_by_key(|sample| sample.time);
            for (time, group) in by_time(&heads) {
                let usual = group.first().map_or(0, |head| head.millis);
                let earliest = time.saturating_sub(MOST_STEPS * usual + 10);
                let device = self.devices.all.get(number);
                match device.and_then(|device| device.cover.gaps((earliest, time)).pop()) {
                    Some((start, end)) if end == time && start > earliest => {
                        self.count_together(time, group, end - start)?
                    }
                    Some((_, end)) if end == time => self.count_together(time, group, usual)?,
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
