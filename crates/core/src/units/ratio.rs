//! Shares of a whole.

use std::str::FromStr;

use super::split_number;

/// A share, with 1 for the whole. It is finite and not negative, but it may
/// exceed 1: DCGM reports that on MIG.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Ratio(f64);

impl Ratio {
    pub const WHOLE: Self = Self(1.0);

    /// `None` for NaN, an infinity or a negative value.
    pub fn new(value: f64) -> Option<Self> {
        (value.is_finite() && value >= 0.0).then_some(Self(value.abs()))
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl FromStr for Ratio {
    type Err = String;

    /// `0.25` or `25%`: above zero, and at most the whole.
    fn from_str(text: &str) -> Result<Self, String> {
        let ratio = match split_number(text.trim()) {
            Some((number, "")) => number.parse().ok(),
            Some((number, "%")) => number.parse().ok().map(|percent: f64| percent / 100.0),
            _ => None,
        };
        ratio
            .map(Self)
            .filter(|ratio| ratio.0 > 0.0 && ratio.0 <= 1.0)
            .ok_or_else(|| "not a fraction above 0 and up to 100%".into())
    }
}

/// A fraction as a percentage with one decimal, for people. Only 0 reads 0.0%, and only 1 reads 100.0%.
pub fn percent(fraction: f64) -> String {
    match (fraction * 1e3).round() {
        0.0 if fraction > 1e-9 => "under 0.1%".into(),
        1e3 if fraction < 1.0 - 1e-9 => "over 99.9%".into(),
        tenths => format!("{:.1}%", tenths / 10.0),
    }
}
