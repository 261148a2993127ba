//! The time that a reading covers if it has no window: that since the one before.

use gputools_core::Result;

use super::Fleet;
use super::sample::Sample;

/// So many are sorted together.
const MOST_LOOSE: usize = 256;
/// A gap of more than so many usual ones is an outage.
const MOST_STEPS: u64 = 3;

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
        let times = samples.iter().filter_map(|sample| sample.time);
        let mut gaps: Vec<u64> = times
            .clone()
            .zip(times.skip(1))
            .map(|(time, next)| next - time)
            .collect();
        gaps.sort_unstable();
        // A few at the end tell less than the many before them.
        if device.spacing.is_none() || gaps.len() >= 16 {
            device.spacing = gaps.get(gaps.len().saturating_sub(1) / 2).copied();
        }
        let longest = MOST_STEPS * device.spacing.unwrap_or(0);
        for sample in &mut samples {
            let gap = sample
                .time
                .zip(std::mem::replace(&mut device.last, sample.time))
                .and_then(|(time, last)| time.checked_sub(last));
            match gap.filter(|&gap| gap <= longest) {
                Some(gap) => sample.millis = gap,
                None => device.heads.push(Sample {
                    millis: device.spacing.unwrap_or(0),
                    ..*sample
                }),
            }
        }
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
