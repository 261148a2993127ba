//! How much slower a job may run when it shares its GPU.

use std::str::FromStr;

/// The value of `--slowdown`.
#[derive(Clone, Copy)]
pub struct Slowdown(f64);

impl Default for Slowdown {
    fn default() -> Self {
        Self(1.25)
    }
}

impl FromStr for Slowdown {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let factor = text.trim_end_matches('x').parse().ok();
        let factor = factor.filter(|factor| (1.0..=1e6).contains(factor));
        factor
            .map(Self)
            .ok_or_else(|| "not a factor from 1 up, such as 1.25".into())
    }
}

impl Slowdown {
    /// A factor is judged as it is printed, with two decimals.
    pub fn accepts(self, factor: f64) -> bool {
        (factor * 100.0).round() / 100.0 <= self.0
    }
}
