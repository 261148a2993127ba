//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use gputools_core::cli::{Args, Common, Tool, one_of};
use gputools_core::os::Process;
use gputools_core::record::{Field, LogFile};
use gputools_core::units::{FOREVER, parse_count};
use gputools_core::{Error, Key, Keys, Result, Role, Written};
use gputools_gpu::activity::{Plan, Source, WithoutSource, parse_window};

use crate::fields::{FIELDS, MAY_BE_TAGS, OF_ALLOCATIONS, OF_HOLDERS, SOURCES};

const TOOL: Tool = Tool {
    name: "sm-active",
    usage: "\
Usage: sm-active [OPTION]...
Print what share of the SMs' time had work: once, over 1 s, by default.

  -d, --interval TIME   print a round every TIME, 100ms or more, until stopped
  -c, --count N         stop after N rounds
  -t, --total TIME      stop after TIME
      --pid PID         stop when this process ends
      --log FILE        append to FILE, and follow it when it is rotated
      --tag KEY=VALUE   add this to each record; it may be given several times
      --jobs DIR        read a scheduler's allocations from the files in DIR
      --cut             also end a GPU's window when its jobs or users change
      --source SOURCE   auto|gpm|dcgm|none
      --dcgm ADDRESS    the DCGM engine: HOST:PORT or a unix socket
",
    example: "sm-active -d 5s | sm-effective",
    own_formats: &[],
    gpu_option: true,
};

pub struct Options {
    pub interval: Duration,
    pub count: Option<u32>,
    pub total: Duration,
    pub process: Option<Process>,
    pub log: Option<PathBuf>,
    pub jobs: Option<PathBuf>,
    pub cuts: bool,
    pub tags: Vec<(String, String)>,
    pub plan: Plan,
    pub without_source: WithoutSource,
    pub fields: Vec<&'static Field<Key>>,
    pub common: Common,
}

fn parse_tag(text: &str, earlier: &[(String, String)]) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("not KEY=VALUE")?;
    let is_word = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // sm-effective writes `effective`, and skips a record that has `event`.
    let is_taken = |own: Key| {
        let is_written = own.row().written != Written::Never;
        is_written && !MAY_BE_TAGS.has(own) || matches!(own, Key::Effective | Key::Event)
    };
    let is_it = |name: &str| name.eq_ignore_ascii_case(key);
    match key {
        _ if !is_word => Err("a key is a letter, and then letters, digits or _".into()),
        _ if Key::named(key).is_some_and(is_taken) => Err(format!("{key} is the name of a field")),
        _ if earlier.iter().any(|(name, _)| is_it(name)) => Err(format!("{key} is given twice")),
        _ => Ok((key.into(), value.into())),
    }
}

impl Options {
    pub fn read() -> Result<Self> {
        let mut args = Args::new(&TOOL, &FIELDS);
        let (mut interval, mut count, mut total, mut pid) = (None, None, None, None);
        let (mut source, mut dcgm, mut log) = (None, Default::default(), None);
        let (mut tags, mut jobs, mut cuts) = (Vec::new(), None, false);
        while let Some(option) = args.read_option()? {
            match option.as_str() {
                "-d" | "--interval" => interval = Some(args.value(parse_window)?),
                "-c" | "--count" => count = Some(args.value(parse_count)?),
                "-t" | "--total" => total = Some(args.value(parse_window)?),
                "--pid" => pid = Some(args.value(parse_count)?),
                "--log" => log = Some(args.raw_value()?.into()),
                "--tag" => tags.push(args.value(|text| parse_tag(text, &tags))?),
                "--jobs" => jobs = Some(args.raw_value()?.into()),
                "--cut" => cuts = true,
                "--source" => source = args.value(one_of(&SOURCES))?,
                "--dcgm" => dcgm = args.value(str::parse)?,
                _ => return Err(args.unknown_option()),
            }
        }
        let common = args.finish();
        let log = log.filter(|path: &PathBuf| !LogFile::is_stdout(path));
        if log.is_some() && common.is_human() {
            return Err(Error::usage(
                "--human does not go with --log: no tool could read that log",
            ));
        }
        let keys: Vec<String> = tags.iter().map(|(key, _)| key.clone()).collect();
        let implied = [
            (jobs.is_some() || cuts, OF_HOLDERS),
            (jobs.is_some(), OF_ALLOCATIONS),
            (cuts, Keys::of(&[Key::Interval])),
        ];
        let implied = implied.into_iter().filter(|&(is_implied, _)| is_implied);
        let implied: Vec<_> = implied
            .flat_map(|(_, keys)| keys.iter().map(Key::name))
            .collect();
        let fields = common.fields_with(&FIELDS, &implied, &keys)?;
        let find = |pid| {
            Process::find(pid).ok_or_else(|| Error::failed(format!("--pid {pid}: no such process")))
        };
        let printed: Keys = fields.iter().map(|field| field.get).collect();
        let has_any = |keys: Keys| !(printed & keys).is_empty();
        let needs_counters = has_any(Keys::in_roles(&[Role::Counter]));
        let without_source = match has_any(Keys::in_roles(&[Role::Sensor]) | Keys::OF_HOLDERS) {
            _ if !needs_counters || source == Some(Source::Sensors) => WithoutSource::Accept,
            true => WithoutSource::Report,
            false => WithoutSource::Refuse,
        };
        let once = interval.is_none() && total.is_none() && pid.is_none();
        Ok(Self {
            interval: interval.unwrap_or(Duration::from_secs(1)),
            count: count.or(once.then_some(1)),
            total: total.unwrap_or(FOREVER),
            process: pid.map(find).transpose()?,
            log,
            jobs,
            cuts,
            tags,
            without_source,
            plan: Plan {
                source,
                dcgm,
                keys: if cuts { printed | OF_HOLDERS } else { printed },
                timeout: common.timeout,
            },
            fields,
            common,
        })
    }
}
