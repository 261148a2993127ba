//! What is known of one GPU over one window, whether it was measured here or read from a log.

use crate::card::Throttle;
use crate::record::{Unit, Value};
use crate::units::Time;
use crate::{Key, Keys, Role};

/// A GPU with fewer busy SMs is idle, unless the user gives another limit.
pub const IDLE_SMS: f64 = 0.5;
/// A GPU whose SM activity is not known is idle under this utilization.
const IDLE_BUSY: f64 = 0.01;

/// From this utilization up, a GPU certainly works.
const WORKING: f64 = 0.5;

/// Whether memory that no listed process accounts for shows that a hidden one holds the GPU, as in another
/// container. The driver itself may use 512 MiB, and a desktop more, but neither most of the card nor most of its time.
pub fn shows_hidden_holder(
    excess: f64,
    total: Option<f64>,
    busy: impl FnOnce() -> Option<f64>,
) -> bool {
    excess > f64::from(512 << 20)
        && (total.is_some_and(|total| excess > total / 2.0) || busy() > Some(WORKING))
}

/// Anything in it may be missing.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// When the window ended.
    pub time: Option<Time>,
    /// In milliseconds.
    pub window: Option<u64>,
    pub sms: Option<u32>,
    /// Whether its keys of [`Role::Holder`](crate::Role::Holder) name anyone. `None` if it has no such key.
    pub names_holder: Option<bool>,
    /// Whether it comes from an exporter's series, which leave a label out where its value is empty.
    pub is_exported: bool,
    /// Whether another series of the same scrape has given the reading before this one another figure.
    pub is_rival: bool,
    /// Whether its memory is missing because the number may be read in two ways, so that no peak can be given.
    pub hides_memory_peak: bool,
    known: Keys,
    /// A figure for each key of `known`, in that key's unit.
    figures: [f64; Key::ALL.len()],
}

impl Default for Reading {
    fn default() -> Self {
        Self {
            time: None,
            window: None,
            sms: None,
            names_holder: None,
            is_exported: false,
            is_rival: false,
            hides_memory_peak: false,
            known: Keys::default(),
            figures: [0.0; Key::ALL.len()],
        }
    }
}

impl Reading {
    /// The keys that it has a figure for.
    #[inline]
    pub fn known(&self) -> Keys {
        self.known
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<f64> {
        self.figures
            .get(key as usize)
            .copied()
            .filter(|_| self.known.has(key))
    }

    /// A figure that is negative or not finite is a missing one.
    #[inline]
    pub fn set(&mut self, key: Key, figure: Option<f64>) {
        self.known = match (figure, self.figures.get_mut(key as usize)) {
            (Some(figure @ 0.0..f64::INFINITY), Some(slot)) => {
                *slot = figure.abs();
                self.known.with(key)
            }
            _ => self.known.without(Keys::default().with(key)),
        };
    }

    #[inline]
    pub fn clear_figures(&mut self) {
        self.known = Keys::default();
    }

    /// Takes from `other` the figures that this reading lacks.
    #[inline]
    pub fn fill_from(&mut self, other: &Self) {
        for key in other.known.without(self.known).iter() {
            self.set(key, other.get(key));
        }
    }

    /// The busy SMs.
    #[inline]
    pub fn effective(&self) -> Option<f64> {
        Some(self.get(Key::Active)? * f64::from(self.sms?))
    }

    pub fn throttle(&self) -> Option<Throttle> {
        self.get(Key::Throttle)
            .map(|bits| Throttle::new(bits as u64))
    }

    /// Whether it tells how much the GPU worked. A reading that does not is an outage.
    #[inline]
    pub fn counts(&self) -> bool {
        self.is_idle(IDLE_SMS).is_some()
    }

    #[inline]
    pub fn is_idle(&self, idle_sms: f64) -> Option<bool> {
        let by_sms = self.effective().map(|sms| sms < idle_sms);
        let is_idle = by_sms.or(self.get(Key::Busy).map(|busy| busy < IDLE_BUSY))?;
        Some(is_idle && !self.has_video())
    }

    #[inline]
    fn has_video(&self) -> bool {
        self.get(Key::Video) > Some(0.0)
    }

    /// Whether it shows any work at all, however thin. `None` if it shows none, but has no `busy` to tell for sure.
    #[inline]
    pub fn shows_work(&self) -> Option<bool> {
        /// This is 6 ms in a minute.
        const LEAST_WORK: f64 = 0.0001;
        /// An idle link carries a tenth of this.
        const LEAST_TRAFFIC: f64 = (10 << 20) as f64;
        let figure = |key| self.get(key).unwrap_or(0.0);
        let busy = figure(Key::Busy).max(figure(Key::Active));
        // A stalled kernel may poll the host's memory, so traffic is work only where no kernel runs.
        let is_copying =
            busy < LEAST_WORK && figure(Key::PcieTx) + figure(Key::PcieRx) >= LEAST_TRAFFIC;
        // Ratios are rounded to five decimals, and their difference must not fall short by a float's error.
        let works =
            busy - figure(Key::Stalled) > LEAST_WORK - 1e-9 || self.has_video() || is_copying;
        (works || self.known.has(Key::Busy)).then_some(works)
    }

    /// Whether a kernel ran for most of the window, and nearly all of that time did nothing.
    pub fn is_stalled(&self) -> bool {
        let both = self.get(Key::Stalled).zip(self.get(Key::Busy));
        both.is_some_and(|(stalled, busy)| stalled >= WORKING && stalled >= 0.9 * busy)
            && !self.has_video()
    }

    #[inline]
    pub fn is_held(&self) -> Option<bool> {
        let is_listed = self.lists_holder();
        let is_hidden = |busy| {
            let used = self.get(Key::MemoryUsed).unwrap_or(0.0);
            shows_hidden_holder(used, self.get(Key::MemoryTotal), || busy)
        };
        match is_listed {
            Some(false) => Some(is_hidden(self.get(Key::Busy))),
            // An exporter leaves the labels of a free GPU out, so it may pass for free later.
            None if self.is_exported && is_hidden(None) => Some(true),
            _ => is_listed,
        }
    }

    /// Whether it counts or names anyone who has the GPU.
    #[inline]
    pub fn lists_holder(&self) -> Option<bool> {
        match (self.get(Key::Processes), self.get(Key::Allocated)) {
            (_, Some(allocated)) if allocated > 0.0 => Some(true),
            (Some(processes), _) => Some(processes > 0.0),
            (None, _) => self.names_holder,
        }
    }

    /// Counters can stick at exactly 0 while the GPU works. This drops those that have, and gives the utilization that shows it.
    #[inline]
    pub fn drop_stuck_counters(&mut self) -> Option<f64> {
        let [active, busy] = [Key::Active, Key::Busy].map(|key| self.get(key) == Some(0.0));
        let utilization = self.get(Key::Utilization).or(self.get(Key::Busy));
        // Under a thin load it cannot be told whether they stick, so utilization stands in for a busy of 0.
        self.known = self.known.without(Keys::from_iter(
            (busy && utilization >= Some(IDLE_BUSY)).then_some(Key::Busy),
        ));
        let utilization = utilization.filter(|&share| (active || busy) && share >= WORKING)?;
        // With any SM activity, the counters run, and only busy can be stuck.
        let doubtful = match self.get(Key::Active) > Some(0.0) {
            true => Keys::default(),
            false => Keys::in_roles(&[Role::Counter]),
        };
        let stuck = doubtful.iter().filter(|&key| self.get(key) == Some(0.0));
        self.known = self.known.without(stuck.collect());
        Some(utilization)
    }

    /// Lets nvidia-smi's utilization stand in for `busy`, where no counter gives that.
    #[inline]
    pub fn merge_utilization(&mut self) {
        self.set(
            Key::Busy,
            self.get(Key::Busy).or(self.get(Key::Utilization)),
        );
        self.set(Key::Utilization, None);
    }

    /// Whether a scheduler had given the GPU to a job, while no process had it.
    #[inline]
    pub fn is_unopened(&self) -> Option<bool> {
        Some(self.get(Key::Allocated)? > 0.0 && self.get(Key::Processes)? == 0.0)
    }

    /// A key's value as the tools write it. A reading has no text, so a key such as `host` is missing.
    #[inline]
    pub fn value(&self, key: Key) -> Value<'static> {
        match key {
            Key::Time => self.time.into(),
            Key::Window => Unit::Seconds.value(self.window.map(|millis| millis as f64 / 1e3)),
            Key::Sms => self.sms.into(),
            Key::Effective => self.effective().map(Value::sms).into(),
            Key::Throttle => self.throttle().map(Value::text).into(),
            _ => key.unit().value(self.get(key)),
        }
    }
}
