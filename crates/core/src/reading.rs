//! What is known of one GPU over one window, whether it was measured here or read from a log.

use crate::card::Throttle;
use crate::record::{Unit, Value};
use crate::units::Time;
use crate::{Key, Keys};

/// A GPU with fewer busy SMs is idle, unless the user gives another limit.
pub const IDLE_SMS: f64 = 0.5;
/// A GPU whose SM activity is not known is idle under this utilization.
const IDLE_BUSY: f64 = 0.01;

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
        by_sms.or(self.get(Key::Busy).map(|busy| busy < IDLE_BUSY))
    }

    #[inline]
    pub fn is_held(&self) -> Option<bool> {
        match (self.get(Key::Processes), self.get(Key::Allocated)) {
            (_, Some(allocated)) if allocated > 0.0 => Some(true),
            (Some(processes), _) => Some(processes > 0.0),
            (None, _) => self.names_holder,
        }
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
