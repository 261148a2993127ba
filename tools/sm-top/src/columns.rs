//! The columns of the table of GPUs.

use gputools_core::Key;
use gputools_core::record::{Field, Unit};
use gputools_core::text::printable;
use ratatui::layout::HorizontalAlignment::{self as Alignment, Left, Right};

use crate::board::{Gpu, GpuRow, MOST_HISTORY, State};

pub struct Column {
    pub title: &'static str,
    pub align: Alignment,
    pub width: Width,
    /// Gives the text for a cell of the given width.
    pub text: fn(&GpuRow, usize) -> String,
}

#[derive(Clone, Copy)]
pub enum Width {
    Fixed(usize),
    /// The width of the longest text, but no more than this.
    Text(usize),
    /// The least and the greatest width. The column grows into the room that the others leave.
    Spare(usize, usize),
}

const fn column(
    title: &'static str,
    align: Alignment,
    width: Width,
    text: fn(&GpuRow, usize) -> String,
) -> Column {
    Column {
        title,
        align,
        width,
        text,
    }
}

#[rustfmt::skip]
pub const COLUMNS: &[Field<Column>] = &[
    Field::shown("host", Unit::Text, "the machine's name, if there are several", column("HOST", Left, Width::Text(24), |(key, _), _| printable(short(key.name(0))).into())),
    Field::shown("gpu", Unit::Text, "the GPU's number", column("GPU", Right, Width::Text(12), |(key, _), _| printable(key.names().skip(1).find(|name| !name.is_empty()).unwrap_or("")).into())),
    Field::shown("name", Unit::Text, "the GPU's model", column("MODEL", Left, Width::Text(12), |(_, gpu), width| model(gpu.status.text(Key::Name), width))),
    Field::shown("state", Unit::Text, "works, thin, busy, STALLED, HELD, idle, down or stale, with ! if throttled", column("STATE", Left, Width::Text(8), |(_, gpu), _| state(gpu))),
    Field::shown("bar", Unit::Ratio, "the busy SMs, out of all; or ~ for utilization", column("", Left, Width::Spare(6, 33), |(_, gpu), width| bar(gpu, width))),
    Field::shown("effective", Unit::Sms, "the same in figures", column("SMs", Right, Width::Fixed(7), |(_, gpu), _| out_of(gpu.status.reading.effective(), gpu.status.reading.sms.map(f64::from)))),
    Field::shown("busy", Unit::Ratio, "what nvidia-smi calls utilization", column("SMI", Right, Width::Fixed(4), |(_, gpu), _| percent(gpu.get(Key::Busy)))),
    Field::shown("history", Unit::Ratio, "the busy SMs of the latest readings", column("RECENT", Right, Width::Spare(6, MOST_HISTORY), |(_, gpu), width| history(gpu, width))),
    Field::shown("tensor", Unit::Ratio, "the fraction of time that the tensor cores worked", column("TENS", Right, Width::Fixed(4), |(_, gpu), _| percent(gpu.get(Key::Tensor)))),
    Field::shown("dram", Unit::Ratio, "the fraction of the memory bandwidth in use", column("DRAM", Right, Width::Fixed(4), |(_, gpu), _| percent(gpu.get(Key::Dram)))),
    Field::shown("memory", Unit::Bytes, "the GiB in use, out of all", column("GiB", Right, Width::Fixed(7), |(_, gpu), _| out_of(gibibytes(gpu.get(Key::MemoryUsed)), gibibytes(gpu.get(Key::MemoryTotal))))),
    Field::shown("power", Unit::Watts, "the mean power draw", column("WATT", Right, Width::Fixed(4), |(_, gpu), _| whole(gpu.get(Key::Power)))),
    Field::shown("temperature", Unit::Celsius, "the GPU's temperature", column("TEMP", Right, Width::Fixed(4), |(_, gpu), _| gpu.get(Key::Temperature).map_or("NA".into(), |celsius| format!("{celsius:.0}C")))),
    Field::shown("user", Unit::Text, "who holds it", column("USER", Left, Width::Text(24), |(_, gpu), _| user(gpu))),
    Field::shown("job", Unit::Text, "their jobs, if there is room", column("JOB", Left, Width::Text(16), |(_, gpu), _| printable(gpu.status.text(Key::Job)).into())),
    Field::on_request("account", Unit::Text, "the accounts of the jobs that it is allocated to", column("ACCOUNT", Left, Width::Text(16), |(_, gpu), _| printable(gpu.status.text(Key::Account)).into())),
    Field::on_request("throttle", Unit::Text, "the reasons for which the clock was held down", column("THROTTLE", Left, Width::Text(40), |(_, gpu), _| gpu.status.reading.throttle().map_or("NA".into(), |reasons| reasons.to_string()))),
];

fn state(gpu: &Gpu) -> String {
    let mark = if gpu.is_throttled() { "!" } else { "" };
    format!("{}{mark}", gpu.state.word())
}

/// A model's name without its brands, and without the last words if they do not fit, as H100 for NVIDIA H100 80GB HBM3.
fn model(name: &str, width: usize) -> String {
    let mut name = ["NVIDIA ", "Tesla ", "GeForce ", "Quadro "]
        .into_iter()
        .fold(name, |name, brand| name.strip_prefix(brand).unwrap_or(name));
    while name.chars().count() > width
        && let Some((start, _)) = name.rsplit_once([' ', '-'])
        && start.contains(|letter: char| letter.is_ascii_digit())
    {
        name = start;
    }
    printable(if name.is_empty() { "NA" } else { name }).into()
}

/// A host's name without its domain.
fn short(host: &str) -> &str {
    host.split('.')
        .next()
        .filter(|name| name.contains(char::is_alphabetic))
        .unwrap_or(host)
}

fn whole(number: Option<f64>) -> String {
    number.map_or("NA".into(), |number| format!("{number:.0}"))
}

fn percent(ratio: Option<f64>) -> String {
    ratio.map_or("NA".into(), |ratio| format!("{:.0}%", ratio * 100.0))
}

fn gibibytes(bytes: Option<f64>) -> Option<f64> {
    bytes.map(|bytes| bytes / f64::from(1 << 30))
}

fn out_of(part: Option<f64>, all: Option<f64>) -> String {
    let part = match part {
        Some(little @ 0.05..9.95) => format!("{little:.1}"),
        part => whole(part),
    };
    all.map_or(part.clone(), |all| format!("{part}/{all:.0}"))
}

fn user(gpu: &Gpu) -> String {
    match (gpu.status.text(Key::User), gpu.status.reading.is_held()) {
        ("", Some(false)) => String::new(),
        ("", _) if gpu.state == State::Stale => String::new(),
        ("", _) => "NA".into(),
        (user, _) => printable(user).into(),
    }
}

/// SM activity is solid, in eighths of a cell. Where there is only utilization, that is drawn in tildes.
fn bar(gpu: &Gpu, width: usize) -> String {
    let Some(share) = gpu.get(Key::Active) else {
        let cells = (gpu.get(Key::Busy).unwrap_or(0.0).min(1.0) * width as f64).ceil();
        return "~".repeat(cells as usize);
    };
    let eighths =
        ((share.min(1.0) * 8.0 * width as f64).round() as usize).max((share > 0.001).into());
    let end = "\u{258f}\u{258e}\u{258d}\u{258c}\u{258b}\u{258a}\u{2589}"
        .chars()
        .nth((eighths % 8).wrapping_sub(1));
    let full = std::iter::repeat_n('\u{2588}', eighths / 8);
    full.chain(end)
        .chain(std::iter::repeat('\u{b7}'))
        .take(width)
        .collect()
}

/// The highest mark is not quite full, so that rows stay apart.
fn history(gpu: &Gpu, width: usize) -> String {
    let mark = |share: &Option<f32>| match *share {
        None => ' ',
        Some(..0.002) => '_',
        Some(share) => char::from_u32(0x2581 + (share * 7.0).min(6.0) as u32).unwrap_or(' '),
    };
    gpu.history
        .iter()
        .skip(gpu.history.len().saturating_sub(width))
        .map(mark)
        .collect()
}
