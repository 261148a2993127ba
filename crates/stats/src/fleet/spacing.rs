//! The time that a reading covers if it has no window: that since the one before.

use gputools_core::Result;

use super::Fleet;
use super::sample::Sample;

/// So many are sorted together.
const MOST_LOOSE: usize = 256;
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

impl Fleet<'_> {
    pub(super) fn add_loose(&mut self, number: usize, sample: Sample) -> Result<()> {
        let is_full = self.devices.all.get_mut(number).is_some_and(|device| {
            device.loose.push(sample);
            device.loose.len() >= MOST_LOOSE
        });
        if is_full {
            // Where both have readings, a GPU counts and not its instances.
            let above = self
                .devices
                .all
                .get(number)
                .map(|device| device.above.clone());
            above
                .into_iter()
                .flatten()
                .chain([number])
                .try_for_each(|number| self.sort_loose(number))?;
        }
        Ok(())
    }

    fn sort_loose(&mut self, number: usize) -> Result<()> {
        let Some(device) = self.devices.all.get_mut(number) else {
            return Ok(());
        };
        let mut samples = std::mem::take(&mut device.loose);
        samples.sort_by_key(|sample| sample.time);
        // Of two at one time, one with a value stays.
        samples.dedup_by(|later, earlier| {
            let is_twin = later.time == earlier.time;
            if is_twin && earlier.active.is_nan() {
                *earlier = *later;
            }
            is_twin
        });
        let (times, known) = (
            samples.iter().filter_map(|sample| sample.time),
            device.gaps.len(),
        );
        let mut gaps = std::mem::take(&mut device.gaps);
        gaps.extend(
            times
                .clone()
                .zip(times.skip(1))
                .map(|(time, next)| next - time),
        );
        for (index, sample) in samples.iter_mut().enumerate() {
            let (usual, longest) = spacing(&gaps, known + index, index > 0);
            let gap = sample
                .time
                .zip(std::mem::replace(&mut device.last, sample.time))
                .and_then(|(time, last)| time.checked_sub(last));
            match gap.filter(|&gap| gap <= longest) {
                Some(gap) => sample.millis = gap,
                None => device.heads.push(Sample {
                    millis: usual,
                    ..*sample
                }),
            }
        }
        device.gaps = gaps.split_off(gaps.len().saturating_sub(NEAR));
        samples
            .iter()
            .filter(|sample| sample.millis > 0)
            .try_for_each(|sample| self.count(sample))
    }

    /// A reading that came after no other may follow one of another file. If not, it covers one usual step.
    pub(super) fn finish_loose(&mut self) -> Result<()> {
        let mut numbers: Vec<usize> = (0..self.devices.all.len()).collect();
        numbers.sort_by_key(|&number| {
            self.devices
                .all
                .get(number)
                .map(|device| device.above.len())
        });
        for number in numbers {
            self.sort_loose(number)?;
            let mut heads = self
                .devices
                .all
                .get_mut(number)
                .map(|device| std::mem::take(&mut device.heads))
                .unwrap_or_default();
            heads.sort_by_key(|sample| sample.time);
            for mut head in heads {
                if let Some((device, time)) = self.devices.all.get(number).zip(head.time) {
                    let earliest = time.saturating_sub(MOST_STEPS * head.millis + 10);
                    match device.cover.gaps((earliest, time)).last() {
                        Some(&(start, end)) if end == time && start > earliest => {
                            head.millis = end - start
                        }
                        Some(&(_, end)) if end == time => {}
                        _ => continue,
                    }
                }
                self.count(&head)?;
            }
        }
        Ok(())
    }
}
