//! The options that choose readings: `--where`, `--since` and `--until`.

use gputools_core::cli::Args;
use gputools_core::units::{Time, parse_moment, time_ago};
use gputools_core::{Error, Result};

#[derive(Default)]
pub struct Filter {
    pub conditions: Vec<(String, String)>,
    pub since: Option<Time>,
    until: Option<Time>,
    /// The present, if `--since` is a duration.
    now: Option<Time>,
}

pub fn parse_condition(text: &str) -> Result<(String, String), String> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.is_empty())
        .ok_or("not KEY=VALUE")?;
    Ok((key.trim().to_lowercase(), value.into()))
}

impl Filter {
    /// Reads the value of one of these options. Any other option is unknown.
    pub fn read(&mut self, option: &str, args: &mut Args) -> Result<()> {
        match option {
            "--where" => self.conditions.push(args.value(parse_condition)?),
            "--since" => {
                let (since, ago) = args.value(|text| Ok((parse_moment(text)?, time_ago(text))))?;
                (self.since, self.now) = (Some(since), ago.and_then(|ago| since.after(ago)));
            }
            "--until" => self.until = Some(args.value(parse_moment)?),
            _ => return Err(args.unknown_option()),
        }
        Ok(())
    }

    pub fn is_set(&self) -> bool {
        !self.conditions.is_empty() || self.since.or(self.until).is_some()
    }

    /// The end of the chosen time. "The last day" ends now, also if the sampler has died in it.
    pub fn until(&self) -> Result<Option<Time>> {
        let until = self.until.or(self.now);
        match self.since.zip(until) {
            Some((since, until)) if since >= until => {
                Err(Error::usage("--since is not before --until"))
            }
            _ => Ok(until),
        }
    }
}
