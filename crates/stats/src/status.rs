//! How one GPU is now.

use std::sync::Arc;
use std::time::Duration;

use gputools_core::units::Time;
use gputools_core::{Key, Keys, Reading, Role};

use crate::groups::Names;
use crate::series::Series;

/// A GPU's latest reading.
#[derive(Clone, Default)]
pub struct Status {
    /// The GPU's host, number, vGPU, UUID and `slurmjobid`: now, and when it first appeared.
    pub names: Option<Arc<Names>>,
    pub first_names: Option<Arc<Names>>,
    pub reading: Reading,
    /// The values of [`TEXT_KEYS`](Self::TEXT_KEYS), in their order.
    pub texts: Vec<String>,
    /// The usual time between the GPU's readings. That is the reading's window, unless that was cut short.
    pub interval: Option<Duration>,
    /// The busy SMs and the utilization, over all the GPU's readings that have a known length.
    pub effective: Series,
    pub busy: Series,
    /// [`Latest::set_clock`](crate::Latest::set_clock)'s time when the reading came.
    pub arrived: Duration,
}

impl Status {
    /// The keys that it has the text of.
    pub const TEXT_KEYS: Keys = Keys::in_roles(&[Role::Allocation])
        .without(Keys::of(&[Key::Nodes]))
        .with(Key::Name)
        .with(Key::Source)
        .with(Key::User)
        .with(Key::Job);

    /// Empty if there is none, or it is not known.
    pub fn text(&self, key: Key) -> &str {
        let mut texts = Self::TEXT_KEYS.iter().zip(&self.texts);
        texts
            .find(|(own, _)| *own == key)
            .map_or("", |(_, text)| text)
    }

    /// For how long the reading tells how the GPU is: three windows.
    fn life(&self) -> Option<Duration> {
        self.interval?.checked_mul(3)
    }

    /// Whether the reading was over three windows old at a time of the log.
    pub fn is_stale_at(&self, time: Option<Time>) -> bool {
        let end = self
            .reading
            .time
            .zip(self.life())
            .and_then(|(time, life)| time.after(life));
        end.is_some_and(|end| Some(end) < time)
    }

    /// Whether the reading came over three windows ago, on the clock of [`Latest`](crate::Latest).
    pub fn is_stale(&self, now: Duration) -> bool {
        /// Lines that cross a network come in bursts.
        const LEAST_LIFE: Duration = Duration::from_millis(500);
        let silence = now.saturating_sub(self.arrived);
        silence > LEAST_LIFE && self.life().is_some_and(|life| silence > life)
    }
}
