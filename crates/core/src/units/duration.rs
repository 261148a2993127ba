//! Durations: `10`, `0.5`, `250ms`, `5M`, `1h 30m`, `inf`.

use std::time::Duration;

use super::split_number;

/// What `inf` stands for. No clock reaches it, so `checked_add` gives `None`.
pub const FOREVER: Duration = Duration::MAX;

const LONGEST: Duration = Duration::from_secs(3660 * 86_400);

/// A duration above zero.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match parse_duration_or_zero(text)? {
        Duration::ZERO => Err("must be more than zero".into()),
        duration => Ok(duration),
    }
}

pub fn parse_duration_or_zero(text: &str) -> Result<Duration, String> {
    const MISSPELT: &str = "not a duration; write 10, 0.5, 250ms, 5m, 1h30m, 2d or inf";
    const TOO_LONG: &str = "longer than ten years; write inf for no limit";
    // In lower case, humantime's 5M (months) becomes minutes.
    let text = text.trim().to_ascii_lowercase();
    if text == "inf" {
        return Ok(FOREVER);
    }
    let mut total = Duration::ZERO;
    let mut rest = text.as_str();
    loop {
        let (number, after) = split_number(rest).ok_or(MISSPELT)?;
        let alone = number.len() == text.len();
        let after = after.trim_start();
        rest = after.trim_start_matches(char::is_alphabetic);
        let unit = after.strip_suffix(rest).ok_or(MISSPELT)?;
        if unit.starts_with("mo") || unit.starts_with('y') {
            return Err("months and years have no fixed length; write days, as in 30d".into());
        }
        // humantime gives the unit only: its own sums can panic on overflow.
        let unit = humantime::parse_duration(&format!("1{}", if alone { "s" } else { unit }));
        let unit = unit.map_err(|_| MISSPELT)?;
        let count: f64 = number.parse().map_err(|_| MISSPELT)?;
        let term = Duration::try_from_secs_f64(count * unit.as_secs_f64()).map_err(|_| TOO_LONG)?;
        total = total.saturating_add(term);
        rest = rest.trim_start();
        if rest.is_empty() {
            break;
        }
    }
    (total <= LONGEST)
        .then_some(total)
        .ok_or_else(|| TOO_LONG.into())
}

/// For messages: `1h 30m`.
pub fn show_duration(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_documented_form() {
        for (text, milliseconds) in [
            ("10", 10_000),
            ("0.5", 500),
            (".1", 100),
            ("100ms", 100),
            ("250MS", 250),
            ("10S", 10_000),
            ("5M", 300_000),
            ("5 min", 300_000),
            ("1H30M", 5_400_000),
            ("1h 30m", 5_400_000),
            ("1.5h", 5_400_000),
            ("2d", 172_800_000),
        ] {
            let expected = Duration::from_millis(milliseconds);
            assert_eq!(parse_duration(text), Ok(expected), "{text}");
        }
        assert_eq!(parse_duration("INF"), Ok(FOREVER));
    }

    #[test]
    fn refuses_the_rest() {
        let overflow = "18446744073709551615s 1000ms";
        for text in [
            "", "0", "0s", "-1", "1e3", "nan", "s", "1h30", "1..2", "5x", "1month", "1y", "4000d",
            "1,5", overflow,
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
