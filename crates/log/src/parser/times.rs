//! Which time a record has.

use gputools_core::units::Time;
use gputools_core::{Error, Key};

use super::state::Parser;
use crate::cells::Column;
use crate::prefix::Prefix;
use crate::problems::Problem;
use crate::sink::Rejection;
use crate::text::clock::Untimed;
use crate::text::{excerpt, number};

const NO_TIME: &str = "not a time; write it as 2026-12-25T10:23:17Z";

impl Parser<'_> {
    /// The record's own time, or else its prefix's. A time that cannot be read is an error only if its column is surely one of times.
    #[inline(always)]
    pub(super) fn time(&mut self, prefix: &Prefix<'_>) -> Result<Option<Time>, Rejection> {
        match self.context.cells.given(Key::Time).unwrap_or(prefix.time) {
            "" if prefix.time.is_empty() => Ok(None),
            _ if self
                .context
                .cells
                .place(Key::Time)
                .is_some_and(|(_, meaning)| meaning.is_utc) =>
            {
                self.other_time(prefix)
            }
            text => match self.clock.read(text, &mut self.state.repeated_hour) {
                Ok(time) => Ok(Some(time)),
                Err(Untimed::WhichHour) => Err(self.which_hour().into()),
                Err(_) => self.other_time(prefix),
            },
        }
    }

    pub(super) fn which_hour(&self) -> Error {
        let why = "its local times begin in the hour that comes twice when summer time ends, and do not tell which is meant; \
                   set TZ to their offset, such as TZ=UTC-1 for +01:00";
        Error::failed(why).about(&self.input)
    }

    #[cold]
    fn other_time(&mut self, prefix: &Prefix<'_>) -> Result<Option<Time>, Rejection> {
        let cells = &self.context.cells;
        let own = cells.given(Key::Time).zip(cells.place(Key::Time));
        if let Some((text, (column, meaning))) = own {
            let is_date = |(index, other): &(usize, &Column)| {
                *index != column && other.key() == Some(Key::Time)
            };
            let date = cells
                .columns()
                .find(is_date)
                .and_then(|(index, _)| cells.text(index));
            let zone = if meaning.is_utc { "Z" } else { "" };
            let spellings = [
                format!("{text}{zone}"),
                format!("{} {text}{zone}", date.unwrap_or_default()),
            ];
            if let Some(time) = spellings
                .iter()
                .find_map(|text| self.clock.read(text, &mut self.state.repeated_hour).ok())
            {
                return Ok(Some(time));
            }
        }
        // A spreadsheet's last row is no reading.
        let is_total = |text: &str| {
            ["total", "sum", "average", "mean"]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(text))
        };
        let own = own.map(|(text, (_, meaning))| (text, meaning.is_certain() || is_total(text)));
        let (mut no_zone, mut unread) = (None, None);
        for (text, is_certain) in own
            .into_iter()
            .chain([(prefix.time, false)])
            .filter(|(text, _)| !text.is_empty())
        {
            let why = match self.clock.read(text, &mut self.state.repeated_hour) {
                Ok(time) => return Ok(Some(time)),
                Err(Untimed::WhichHour) => return Err(self.which_hour().into()),
                Err(Untimed::NoZone(error)) if is_certain => return Err(Rejection::Shared(error)),
                Err(Untimed::NoZone(error)) => {
                    no_zone = Some(error);
                    continue;
                }
                _ if number::is_missing(text) => continue,
                _ if !is_certain => {
                    unread = unread.or(own.filter(|own| own.0 == text).map(|_| excerpt(text)));
                    continue;
                }
                Err(Untimed::Skipped) => "not a time in this time zone",
                Err(Untimed::Unread) => NO_TIME,
            };
            return Err(Rejection::Line(cells.fault().map_or_else(
                || format!("time {}: {why}", excerpt(text)),
                String::from,
            )));
        }
        if let Some(text) = unread.filter(|_| self.is_news(NO_TIME)) {
            self.tell(&format!(
                "readings are taken to have no time, as {text} is {NO_TIME}"
            ));
        }
        if let Some(error) = no_zone.filter(|_| self.is_news("TZ")) {
            self.found.problems.add(Problem::Warning(format!(
                "local times are not read: {error}"
            )));
        }
        Ok(None)
    }
}
