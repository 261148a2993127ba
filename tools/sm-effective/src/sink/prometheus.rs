//! Each GPU's latest reading, as metrics.

use std::collections::BTreeMap;

use gputools_core::record::{Value, metrics};
use gputools_core::{Key, Keys};
use gputools_stats::{Names, Series, Status};

type Get = fn(&Status) -> Option<f64>;

/// Each one's name, decimals, value and help. A missing reading has no line.
#[rustfmt::skip]
const METRICS: [(&str, u8, Get, &str); 17] = [
    ("gputools_sm_active_ratio", 5, |gpu| gpu.reading.get(Key::Active), "Share of the SMs' time that had work."),
    ("gputools_sm_effective", 2, |gpu| gpu.reading.effective(), "SMs in use: the active ratio times the SM count."),
    ("gputools_sm_count", 0, sm_count, "SMs that the GPU has."),
    ("gputools_sm_seconds_total", 3, |gpu| total(&gpu.effective), "SMs in use, summed over the time."),
    ("gputools_sampled_seconds_total", 3, |gpu| seconds(&gpu.effective), "Time that readings with a value cover."),
    ("gputools_busy_ratio", 5, |gpu| gpu.reading.get(Key::Busy), "Share of the time in which any kernel ran."),
    ("gputools_tensor_ratio", 5, |gpu| gpu.reading.get(Key::Tensor), "Share of the time that the tensor cores worked."),
    ("gputools_dram_ratio", 5, |gpu| gpu.reading.get(Key::Dram), "Share of the memory bandwidth in use."),
    ("gputools_memory_used_bytes", 0, |gpu| gpu.reading.get(Key::MemoryUsed), "GPU memory in use."),
    ("gputools_memory_total_bytes", 0, |gpu| gpu.reading.get(Key::MemoryTotal), "GPU memory in all."),
    ("gputools_power_watts", 1, |gpu| gpu.reading.get(Key::Power), "Mean power draw."),
    ("gputools_busy_seconds_total", 3, |gpu| total(&gpu.busy), "Time in which any kernel ran."),
    ("gputools_busy_sampled_seconds_total", 3, |gpu| seconds(&gpu.busy), "Time that readings of utilization cover."),
    ("gputools_allocated_jobs", 0, |gpu| gpu.reading.get(Key::Allocated), "Jobs that a scheduler has given the GPU to."),
    ("gputools_processes", 0, |gpu| gpu.reading.get(Key::Processes), "Processes that hold the GPU."),
    ("gputools_stalled_ratio", 5, |gpu| gpu.reading.get(Key::Stalled), "Fraction of the time in which a kernel ran and did nothing."),
    ("gputools_video_ratio", 5, |gpu| gpu.reading.get(Key::Video), "Utilization of the video encoder or decoder."),
];

const HOLDER_LABELS: [(&str, Key); 4] = [
    ("user", Key::User),
    ("gpu_job", Key::Job),
    ("account", Key::Account),
    ("partition", Key::Partition),
];

/// The figures that the metrics are of.
pub const FIGURES: Keys = Keys::of(&[
    Key::Tensor,
    Key::Stalled,
    Key::Dram,
    Key::MemoryUsed,
    Key::MemoryTotal,
    Key::MemoryFree,
    Key::Power,
    Key::CardPower,
]);

fn total(series: &Series) -> Option<f64> {
    Some(series.hours()? * 3600.0)
}

fn seconds(series: &Series) -> Option<f64> {
    series.hours().map(|_| series.seconds())
}

/// The first so many metrics are declared even when they have no series. That marks a file as written by sm-effective.
const ALWAYS_DECLARED: usize = 3;

/// Alert rules take a GPU that has this metric and no SM activity to be lost. So a card with no counters has none.
fn sm_count(gpu: &Status) -> Option<f64> {
    let has_no_counters = gpu
        .reading
        .get(Key::Active)
        .or(gpu.effective.mean())
        .is_none()
        && (gpu.text(Key::Source) == "none" || gpu.busy.mean().is_some());
    gpu.reading.sms.filter(|_| !has_no_counters).map(f64::from)
}

/// The power of each card in MIG mode, once and under the card's own number. Each of its devices reports that power.
fn card_powers<'a>(
    gpus: &[(&Names, &Status)],
) -> impl Iterator<Item = (String, Value<'a>)> + use<'a> {
    let card = |(key, gpu): &(&Names, &Status)| {
        let (device, watts) = (key.device(), gpu.reading.get(Key::CardPower)?);
        let names = [
            ("host", device.host),
            ("gpu", device.gpu.split(':').next()?),
        ];
        Some((metrics::labels(names.into_iter()), Value::Decimal(watts, 1)))
    };
    let is_whole = |(_, gpu): &&(&Names, &Status)| gpu.reading.get(Key::Power).is_some();
    let mut cards: BTreeMap<_, _> = gpus.iter().filter_map(card).collect();
    for (key, _) in gpus.iter().filter(is_whole) {
        cards.remove(&metrics::labels(
            ["host", "gpu"].into_iter().zip(key.names()),
        ));
    }
    cards.into_iter()
}

pub fn lines(gpus: &[(&Names, &Status)]) -> Vec<String> {
    let labels = |key: &Names, more: &[(&str, &str)]| {
        metrics::labels(
            ["host", "gpu", "vgpu", "uuid", "slurmjobid"]
                .into_iter()
                .zip(key.names())
                .chain(more.iter().copied()),
        )
    };
    let figures = METRICS.iter().map(|&(name, decimals, get, help)| {
        let series = gpus
            .iter()
            .filter_map(|(key, gpu)| Some((labels(key, &[]), Value::Decimal(get(gpu)?, decimals))));
        let cards = (name == "gputools_power_watts").then(|| card_powers(gpus));
        metrics::family(name, help, series.chain(cards.into_iter().flatten()))
    });
    let held = gpus
        .iter()
        .filter(|(_, gpu)| gpu.reading.is_held() == Some(true));
    let holders = held.map(|(key, gpu)| {
        let names = HOLDER_LABELS.map(|(label, key)| (label, gpu.text(key)));
        (labels(key, &names), Value::Count(1))
    });
    let holders = metrics::family("gputools_holder_info", "Who holds the GPU.", holders);
    let named = gpus
        .iter()
        .filter(|(_, gpu)| !gpu.text(Key::Name).is_empty());
    let models = named.map(|(key, gpu)| {
        (
            labels(key, &[("name", gpu.text(Key::Name))]),
            Value::Count(1),
        )
    });
    let models = metrics::family("gputools_model_info", "The GPU's model.", models);
    let families = figures.chain([holders, models]).enumerate();
    families
        .filter(|(index, lines)| *index < ALWAYS_DECLARED || lines.len() > 2)
        .flat_map(|(_, lines)| lines)
        .collect()
}
