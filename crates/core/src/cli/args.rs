//! The argument loop. It takes the shared options itself and hands the rest to the tool.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;

use super::common::{Common, Fields};
use crate::record::{Field, Format, Output, Unit};
use crate::units::parse_duration;
use crate::{Error, Key, Result, Status};

/// What the shared code has to know about a tool.
pub struct Tool {
    pub name: &'static str,
    /// The top of `--help`: synopsis, purpose and the tool's own options.
    pub usage: &'static str,
    pub example: &'static str,
    /// What `-f` takes besides the shared formats.
    pub own_formats: &'static [&'static str],
    /// False where an operand names the GPUs.
    pub gpu_option: bool,
}

pub enum Arg {
    /// With its dashes: `-d` or `--interval`.
    Option(String),
    Operand(OsString),
    /// Everything after `--`.
    Rest(Vec<OsString>),
}

/// A value of `-f`.
type SharedOrOwn = (Option<Format>, Option<&'static str>);

pub struct Args {
    tool: &'static Tool,
    parser: lexopt::Parser,
    /// The option last seen, for error messages.
    option: String,
    fields: Vec<(&'static str, Unit, &'static str)>,
    only_tables: bool,
    common: Common,
}

impl Args {
    pub fn new<G>(tool: &'static Tool, fields: &[Field<G>]) -> Self {
        let args = Self {
            tool,
            parser: lexopt::Parser::from_env(),
            option: String::new(),
            fields: Vec::new(),
            only_tables: false,
            common: Common::default(),
        };
        args.also_listing(fields)
    }

    /// Makes `table` the only format that `-f` accepts.
    #[must_use]
    pub fn only_tables(mut self) -> Self {
        self.only_tables = true;
        self
    }

    /// Adds a second kind of record to `--list-fields`.
    #[must_use]
    pub fn also_listing<G>(mut self, fields: &[Field<G>]) -> Self {
        for field in fields {
            if !self.fields.iter().any(|(name, ..)| *name == field.name) {
                self.fields.push((field.name, field.unit, field.help));
            }
        }
        self
    }

    /// The next argument that is the tool's own. `--help`, `--version` and
    /// `--list-fields` are answered here, and end the tool with status 0.
    pub fn read(&mut self) -> Result<Option<Arg>> {
        loop {
            if let Some(mut raw) = self.parser.try_raw_args() {
                if raw.next_if(|arg| arg == "--").is_some() {
                    return Ok(Some(Arg::Rest(raw.collect())));
                }
                // So that -1G is refused as a size, and not as the option -1.
                let negative =
                    |arg: &OsStr| matches!(arg.as_encoded_bytes(), [b'-', b'0'..=b'9' | b'.', ..]);
                if let Some(operand) = raw.next_if(negative) {
                    return Ok(Some(Arg::Operand(operand)));
                }
            }
            self.option = match self.parser.next() {
                Ok(None) => return Ok(None),
                Ok(Some(lexopt::Arg::Value(operand))) => return Ok(Some(Arg::Operand(operand))),
                Ok(Some(lexopt::Arg::Short(letter))) => format!("-{letter}"),
                Ok(Some(lexopt::Arg::Long(word))) => format!("--{word}"),
                Err(error) => return Err(self.misuse(error)),
            };
            match self.option.as_str() {
                "-i" | "--gpu" if self.tool.gpu_option => {
                    self.common.gpus = self.value(str::parse)?;
                }
                "-o" | "--fields" => self.common.fields = self.value(Fields::parse)?,
                "-f" | "--format" => {
                    let formats = self.formats();
                    (self.common.format, self.common.own_format) = self.value(one_of(&formats))?;
                }
                "-n" | "--no-header" => self.common.header = false,
                "--human" => self.common.is_human = true,
                "--timeout" => self.common.timeout = self.value(parse_duration)?,
                "--list-fields" => return answer(&self.field_list()),
                "-h" | "--help" => return answer(&self.help()),
                "-V" | "--version" => {
                    let version = env!("CARGO_PKG_VERSION");
                    return answer(&format!("{} (gputools) {version}", self.tool.name));
                }
                _ => return Ok(Some(Arg::Option(self.option.clone()))),
            }
            let format = self.common.format.unwrap_or(Format::Table);
            if self.common.is_human && (self.common.own_format.is_some() || format != Format::Table)
            {
                return Err(self.misuse("--human is for tables, and goes with no other --format"));
            }
        }
    }

    /// The next option of a tool that takes no operands.
    pub fn read_option(&mut self) -> Result<Option<String>> {
        let operands = match self.read()? {
            Some(Arg::Option(option)) => return Ok(Some(option)),
            Some(Arg::Operand(operand)) => vec![operand],
            Some(Arg::Rest(rest)) => rest,
            None => Vec::new(),
        };
        self.exactly([], operands).map(|[]| None)
    }

    /// The next option of a tool that runs a command. Its words begin at the first operand, and go to `words`.
    pub fn read_before(&mut self, words: &mut Vec<OsString>) -> Result<Option<String>> {
        match self.read()? {
            Some(Arg::Option(option)) => return Ok(Some(option)),
            Some(Arg::Operand(first)) => {
                words.push(first);
                words.extend(self.parser.try_raw_args().into_iter().flatten());
            }
            Some(Arg::Rest(rest)) => words.extend(rest),
            None => {}
        }
        Ok(None)
    }

    /// Checks that there is exactly one operand for each of `names`, which are the help text's names for them.
    pub fn exactly<const N: usize>(
        &self,
        names: [&str; N],
        operands: Vec<OsString>,
    ) -> Result<[OsString; N]> {
        operands.try_into().map_err(|operands: Vec<OsString>| {
            self.misuse(match (names.get(operands.len()), operands.get(N)) {
                (_, Some(extra)) => format!("unexpected argument '{}'", extra.display()),
                (name, None) => format!("{} is missing", name.unwrap_or(&"an argument")),
            })
        })
    }

    /// The current option's value, as it was given.
    pub fn raw_value(&mut self) -> Result<OsString> {
        let value = self.parser.value();
        value.map_err(|_| self.misuse(format!("{} needs a value", self.option)))
    }

    /// The current option's value. An error names the option.
    pub fn value<T>(&mut self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T> {
        let value = self.raw_value()?;
        Self::parse(&self.option, &value, parse)
    }

    /// Parses an argument that the help text calls `name`.
    pub fn parse<T>(
        name: &str,
        value: &OsStr,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T> {
        let parsed = value.to_str().map_or(Err("not UTF-8".into()), parse);
        parsed.map_err(|why| Error::usage(format!("{name} '{}': {why}", value.display())))
    }

    pub fn unknown_option(&self) -> Error {
        self.misuse(format!("unknown option {}", self.option))
    }

    pub fn misuse(&self, why: impl Display) -> Error {
        Error::usage(format!("{why}; see {} --help", self.tool.name))
    }

    pub fn finish(mut self) -> Common {
        if self.common.is_human {
            let own = self.fields.iter().map(|&(name, unit, _)| (name, unit));
            // A reading's keys may be passed through.
            let passed = Key::ALL.iter().map(|key| (key.name(), key.unit()));
            self.common.units = own.chain(passed).collect();
        }
        self.common
    }

    fn formats(&self) -> Vec<(&'static str, SharedOrOwn)> {
        let shared = Format::NAMED
            .into_iter()
            .filter(|&(_, format)| !self.only_tables || format == Format::Table)
            .map(|(name, format)| (name, (Some(format), None)));
        let own = self.tool.own_formats.iter();
        let own = own.map(|&name| (name, (None, Some(name))));
        shared.chain(own).collect()
    }

    fn help(&self) -> String {
        let (name, usage, example) = (self.tool.name, self.tool.usage, self.tool.example);
        let gpu = match self.tool.gpu_option {
            true => {
                "  -i, --gpu LIST        only these GPUs: 0,2  0-3  0:1  a UUID  a PCI address\n"
            }
            false => "",
        };
        let formats: Vec<_> = self.formats().into_iter().map(|(name, _)| name).collect();
        let formats = formats.join("|");
        format!(
            "{usage}{gpu}  \
             -o, --fields LIST     only these fields (a,b), these too (+a,b), or all\n  \
             -f, --format FORMAT   {formats}\n  \
             -n, --no-header       print no header in a table or CSV\n      \
             --human           print a table with readable units\n      \
             --list-fields     print each field's name, unit and meaning\n      \
             --timeout TIME    give up on a driver call that hangs (default 60s)\n  \
             -h, --help            print this help\n  \
             -V, --version         print the version\n\
             \nExample:\n  {example}\n\nSee {name}(1) and gputools(7)."
        )
    }

    fn field_list(&self) -> String {
        let width = self.fields.iter().map(|(name, ..)| name.len()).max();
        let width = width.unwrap_or(0);
        let line = |(name, unit, help): &(&str, Unit, &str)| {
            format!("{name:width$}  {:8}  {help}", unit.name())
        };
        self.fields.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

fn answer<T>(text: &str) -> Result<T> {
    let mut output = Output::stdout()?;
    output.line(text)?;
    output.flush()?;
    Err(Error::quiet(Status::Done))
}

/// A parser for a value that is one of a few words.
pub fn one_of<T: Copy>(choices: &[(&str, T)]) -> impl FnOnce(&str) -> Result<T, String> {
    move |text| {
        let found = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            format!("choose from {}", names.join(", "))
        })
    }
}
