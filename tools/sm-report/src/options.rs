//! The command line.

use gputools_core::cli::{Args, Common, Tool};
use gputools_core::record::{Field, Format, Unit};
use gputools_core::units::parse_keys;
use gputools_core::{Error, IDLE_SMS, Key, Keys, Result, os};
use gputools_log::Logs;
use gputools_stats::Filter;
use gputools_stats::fleet::{Plan, Sharing};

use crate::fields::{FIELDS, Get, figures};

const TOOL: Tool = Tool {
    name: "sm-report",
    usage: "\
Usage: sm-report [OPTION]... [FILE]...
Tell from logs how much GPU time was used, idle, or held idle, and by whom.

      --by KEYS         a row for each value of these (default host,gpu), or all
      --every PERIOD    and for each day, week, month or UTC period such as 1h
      --since TIME      from this time on: 2026-12-25, or 7d for the last 7 days
      --until TIME      up to this time
      --where KEY=VALUE only readings with this value, such as job=4711
      --split           divide a shared GPU's time evenly among its holders
      --explain         tell each job in a few sentences, for its owner
      --idle SMS        a GPU is idle under so many busy SMs (default 0.5)
      --price AMOUNT    what a GPU-hour costs; or MODEL=AMOUNT, such as H100=2.5
      --sort FIELD      put the rows with the largest FIELD first
      --title TEXT      the title of the page
      --currency TEXT   what the page calls its money, such as EUR
      --sms N           every GPU has N SMs
      --counts FILE     take SM counts from saved sm-count output
      --map KEY=COLUMN  read this column as active, gpu, host, time or the like
",
    example: "sm-report --by user --since 7d /var/log/gputools/gpu.log*",
    own_formats: &["html"],
    gpu_option: true,
};

/// The groupings that the page needs beside the user's own: the total, the models and the hosts.
pub const PAGE_GROUPINGS: [&[&str]; 3] = [&[], &["name"], &["host"]];
/// Those whose waste the page ranks, each with its title.
pub const PAGE_RANKINGS: [(&str, &[&str]); 4] = [
    ("User", &["user"]),
    ("Account", &["account"]),
    ("Job", &["job", "user"]),
    ("GPU", &["host", "gpu"]),
];

pub struct Options {
    pub logs: Logs,
    pub plan: Plan,
    pub by: Vec<String>,
    /// The figures that have to be read.
    pub figures: Keys,
    pub sort: Option<&'static Field<Get>>,
    /// Whether `--by`, `--every` or `--sort` is given.
    pub asks_for_rows: bool,
    pub title: Option<String>,
    pub currency: Option<String>,
    pub fields: Vec<&'static Field<Get>>,
    pub common: Common,
}

fn parse_idle(text: &str) -> Result<f64, String> {
    let sms = text
        .parse()
        .ok()
        .filter(|sms: &f64| sms.is_finite() && *sms > 0.0);
    sms.ok_or_else(|| "not a number of SMs above 0".into())
}

fn parse_field(text: &str) -> Result<&'static Field<Get>, String> {
    let field = FIELDS
        .iter()
        .find(|field| field.name.eq_ignore_ascii_case(text));
    field.ok_or_else(|| "no such field; see --list-fields".into())
}

fn parse_text(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it is empty".into()),
        text => Ok(text.into()),
    }
}

/// The keys of the rows that `--explain` tells: jobs, unless the user has named pods or other holders.
fn explained_keys(by: Option<Vec<String>>, filter: &Filter) -> Result<Vec<String>> {
    let is_of_pods = filter
        .conditions
        .iter()
        .any(|(key, _)| Keys::of(&[Key::Pod, Key::Namespace]).fit(key));
    let default: &[&str] = if is_of_pods {
        &["namespace", "pod"]
    } else {
        &["job"]
    };
    let by = by.unwrap_or_else(|| default.iter().map(|&key| key.into()).collect());
    match by.iter().any(|key| Keys::OF_HOLDERS.fit(key)) {
        true => Ok(by),
        false => Err(Error::usage(
            "--explain tells of holders, so --by needs a key such as job, user or pod",
        )),
    }
}

impl Options {
    pub fn read() -> Result<Self> {
        let (mut args, mut logs) = (Args::new(&TOOL, FIELDS), Logs::default());
        let (mut by, mut every, mut sort, mut prices) = (None, None, None, Vec::new());
        let (mut filter, mut idle) = (Filter::default(), IDLE_SMS);
        let (mut splits, mut explains, mut title, mut currency) = (false, false, None, None);
        while let Some(option) = logs.read_option(&mut args)? {
            match option.as_str() {
                "--by" => by = Some(args.value(parse_keys)?),
                "--every" => every = Some(args.value(str::parse)?),
                "--price" => prices.push(args.value(str::parse)?),
                "--sort" => sort = Some(args.value(parse_field)?),
                "--split" => splits = true,
                "--explain" => explains = true,
                "--title" => title = Some(args.value(parse_text)?),
                "--currency" => currency = Some(args.value(parse_text)?),
                "--idle" => idle = args.value(parse_idle)?,
                _ => filter.read(&option, &mut args)?,
            }
        }
        logs.accept_utilization();
        let mut common = args.finish();
        let asks_for_rows = by.is_some() || every.is_some() || sort.is_some();
        if explains {
            common.refuse_layout_with("--explain")?;
            if let Some(option) = every
                .map(|_| "--every")
                .or(splits.then_some("--split"))
                .or((!common.gpus.is_all()).then_some("--gpu"))
            {
                return Err(Error::usage(format!("--explain does not go with {option}")));
            }
            by = Some(explained_keys(by, &filter)?);
        }
        if common.own_format.is_none() && (title.is_some() || currency.is_some()) {
            return Err(Error::usage(
                "--title and --currency are for the page; give -f html",
            ));
        }
        common.prefer(Format::Table);
        let mut by = by.unwrap_or_else(|| vec!["host".into(), "gpu".into()]);
        by.retain(|key| key != "all");
        let (mut groupings, is_page) = (vec![by.clone()], common.own_format.is_some());
        let is_cost = |field: &Field<Get>| field.unit == Unit::Money;
        let names_cost = FIELDS.iter().any(|field| {
            is_cost(field) && common.names(field.name) && !by.iter().any(|key| key == field.name)
        });
        if prices.is_empty() && (names_cost || sort.is_some_and(is_cost)) {
            os::warn("costs are NA without a --price");
        }
        let mut implied = Vec::from_iter(sort.map(|field| field.name));
        implied.extend(["cost", "idle_cost"].iter().filter(|_| !prices.is_empty()));
        implied.extend(["busy", "unused_hours"].iter().filter(|_| is_page));
        let fields = common.fields_with(FIELDS, &implied, &by)?;
        let for_page =
            |keys: &[&str]| is_page.then(|| keys.iter().map(|&key| key.into()).collect());
        groupings.extend(PAGE_GROUPINGS.into_iter().filter_map(for_page));
        let names = fields
            .iter()
            .chain(&sort)
            .map(|field| field.name)
            .chain(["energy", "stalled_hours"].into_iter().filter(|_| is_page));
        let of_work = Keys::of(if explains {
            &[Key::Stalled, Key::PcieTx, Key::PcieRx]
        } else {
            &[]
        });
        let figures = names
            .map(figures)
            .fold(Plan::FIGURES | of_work, |all, own| all | own);
        let plan = Plan {
            groupings,
            every,
            since: filter.since,
            until: filter.until()?,
            conditions: filter.conditions,
            idle,
            rankings: PAGE_RANKINGS
                .into_iter()
                .filter_map(|(_, keys)| for_page(keys))
                .collect(),
            prices,
            wants_histories: is_page,
            wants_stories: explains,
            sharing: match splits {
                true => Sharing::Split,
                false if explains => Sharing::Repeated,
                false => Sharing::Listed,
            },
        };
        Ok(Self {
            logs,
            plan,
            by,
            figures,
            sort,
            asks_for_rows,
            title,
            currency,
            fields,
            common,
        })
    }
}
