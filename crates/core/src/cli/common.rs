//! What the shared options mean: which GPUs, which fields, which format.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::card::GpuList;
use crate::record::{Field, Format, Output, Pair, Units, Writer};
use crate::{Error, Result};

pub struct Common {
    /// `-i`
    pub gpus: GpuList,
    /// `--timeout`
    pub timeout: Duration,
    /// `-f`, if it named one of the tool's own formats.
    pub own_format: Option<&'static str>,
    pub(super) format: Option<Format>,
    pub(super) fields: Fields,
    pub(super) header: bool,
    pub(super) is_human: bool,
    /// With `--human`, the unit of each of the tool's fields.
    pub(super) units: Units,
}

/// `-o`
#[derive(Debug, PartialEq)]
pub(super) enum Fields {
    DefaultAnd(Vec<String>),
    Only(Vec<String>),
    All,
}

impl Fields {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let list = text.strip_prefix('+');
        let names = list.unwrap_or(text).split(',').map(str::trim);
        let names: Vec<String> = names.map(String::from).collect();
        match list {
            _ if names.iter().any(String::is_empty) => Err("a field's name is empty".into()),
            _ if names.iter().collect::<BTreeSet<_>>().len() < names.len() => {
                Err("a field is named twice".into())
            }
            _ if text.eq_ignore_ascii_case("all")
                || list.is_some_and(|list| list.eq_ignore_ascii_case("all")) =>
            {
                Ok(Self::All)
            }
            Some(_) => Ok(Self::DefaultAnd(names)),
            None => Ok(Self::Only(names)),
        }
    }
}

impl Default for Common {
    fn default() -> Self {
        Self {
            gpus: GpuList::default(),
            timeout: Duration::from_secs(60),
            own_format: None,
            format: None,
            fields: Fields::DefaultAnd(Vec::new()),
            header: true,
            is_human: false,
            units: Vec::new(),
        }
    }
}

impl Common {
    /// The names that `-o` gave.
    pub fn named_fields(&self) -> &[String] {
        match &self.fields {
            Fields::DefaultAnd(names) | Fields::Only(names) => names,
            Fields::All => &[],
        }
    }

    /// Whether `-o` names this field.
    pub fn names(&self, field: &str) -> bool {
        self.named_fields()
            .iter()
            .any(|name| name.eq_ignore_ascii_case(field))
    }

    /// Whether `-o` asks for its fields and no others.
    pub fn only_named_fields(&self) -> bool {
        matches!(self.fields, Fields::Only(_))
    }

    /// The fields to print. `implied` are those that the tool's other options
    /// add to its defaults.
    pub fn fields<'t, G>(
        &self,
        table: &'t [Field<G>],
        implied: &[&str],
    ) -> Result<Vec<&'t Field<G>>> {
        self.fields_with(table, implied, &[])
    }

    /// The fields to print in a record that also has the user's own `keys`. `-o` may name those keys too.
    pub fn fields_beside<'t, G>(
        &self,
        table: &'t [Field<G>],
        keys: &[String],
    ) -> Result<Vec<&'t Field<G>>> {
        self.fields_with(table, &[], keys)
    }

    /// As [`fields`](Self::fields), for a record that also has the user's own `keys`. A key replaces a
    /// field of the same name.
    pub fn fields_with<'t, G>(
        &self,
        table: &'t [Field<G>],
        implied: &[&str],
        keys: &[String],
    ) -> Result<Vec<&'t Field<G>>> {
        let unasked = |field: &&Field<G>| match self.fields {
            Fields::DefaultAnd(_) => field.default || implied.contains(&field.name),
            Fields::Only(_) => false,
            Fields::All => true,
        };
        let is_key = |name: &str| keys.iter().any(|key| key.eq_ignore_ascii_case(name));
        let mut chosen: Vec<_> = table.iter().filter(unasked).collect();
        for name in self.named_fields().iter().filter(|name| !is_key(name)) {
            let is_it = |field: &&Field<G>| field.name.eq_ignore_ascii_case(name);
            let Some(field) = table.iter().find(is_it) else {
                let why = format!("--fields '{name}': no such field; see --list-fields");
                return Err(Error::usage(why));
            };
            if !chosen.iter().any(|other| other.name == field.name) {
                chosen.push(field);
            }
        }
        chosen.retain(|field| !is_key(field.name));
        Ok(chosen)
    }

    /// Picks and orders a record's pairs as `-o` names them.
    pub fn arrange<'a>(&self, record: Vec<Pair<'a>>) -> Vec<Pair<'a>> {
        let find = |name: &String| {
            record
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
        };
        match &self.fields {
            Fields::Only(names) => names.iter().filter_map(find).cloned().collect(),
            _ => record,
        }
    }

    /// The shared format that the options ask for; `None` leaves it to the tool.
    pub fn format(&self) -> Option<Format> {
        let bare = self.only_named_fields() && self.own_format.is_none();
        self.format
            .or(self.is_human.then_some(Format::Table))
            .or(bare.then_some(Format::Bare))
    }

    pub fn writer(&self, output: Output) -> Writer {
        let format = self.format().unwrap_or(Format::Logfmt);
        Writer::new(format, self.header, self.units.clone(), output)
    }

    pub fn is_human(&self) -> bool {
        self.is_human
    }

    pub fn has_header(&self) -> bool {
        self.header
    }

    /// Whether `-o` or `-f` is given.
    pub fn asks_for_records(&self) -> bool {
        self.is_human || self.format.is_some() || self.fields != Fields::DefaultAnd(Vec::new())
    }

    /// Makes this the format where the options name none.
    pub fn prefer(&mut self, format: Format) {
        self.format = self
            .format()
            .or(self.own_format.is_none().then_some(format));
    }

    /// Refuses `-o` and `-f` together with `option`, whose output has a layout of its own.
    pub fn refuse_layout_with(&self, option: &str) -> Result<()> {
        let own = self
            .own_format
            .filter(|name| option != format!("-f {name}"));
        let other = match (self.format, own) {
            _ if self.fields != Fields::DefaultAnd(Vec::new()) => "--fields",
            _ if self.is_human => "--human",
            (None, None) => return Ok(()),
            _ => "--format",
        };
        Err(Error::usage(format!("{option} does not go with {other}")))
    }
}
