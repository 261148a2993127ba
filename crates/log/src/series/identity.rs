//! What a series measures, and which GPU it is of.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use gputools_core::{Key, Keys};

use crate::cells::{Meaning, NO_UNIT, Names, is_lesser, rewritten_key};
use crate::record::{Doubt, activity, is_amount, scaled};
use crate::text::number;

/// What the label `job` is called here. In Prometheus, that is the server's name for a group of targets.
pub const SCRAPE_JOB: &str = "scrape_job";

/// How the names of the known exporters' metrics begin, with dcgm-exporter's first.
pub const EXPORTERS: [&str; 5] = [
    "DCGM_",
    "nvidia_smi_",
    "nvidia_gpu_",
    "gputools_",
    "slurm_job_",
];

pub type Labels<'a> = Vec<(&'a str, Cow<'a, str>)>;

/// What the values of a series are.
#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Figure(Meaning),
    /// Utilization that is in percent in DCGM 4.6, and a ratio under the same name from 4.7 on.
    PercentOrRatio(Meaning),
    /// The value of this key, which is a holder's number, or 0 for none.
    Number(&'static str),
    /// The series exists while the GPU is held.
    Held,
    /// The series has only labels to give.
    Facts,
}

impl Quantity {
    pub fn of(metric: &str, names: &Names) -> Option<Self> {
        let figure = names.meaning(metric).filter(|meaning| {
            (is_lesser(meaning.key) || matches!(meaning.key, Key::Active | Key::Sms))
                && (meaning.scale != NO_UNIT || meaning.rank == 0)
        });
        match metric {
            "DCGM_FI_DEV_GPU_UTIL_RATIO"
            | "DCGM_FI_DEV_ENC_UTIL_RATIO"
            | "DCGM_FI_DEV_DEC_UTIL_RATIO" => figure.map(Self::PercentOrRatio),
            "nvidia_gpu_jobId" => Some(Self::Number("jobid")),
            "nvidia_gpu_jobUid" => Some(Self::Number("userid")),
            "gputools_holder_info" => Some(Self::Held),
            "gputools_model_info" | "nvidia_smi_gpu_info" => Some(Self::Facts),
            _ => figure.map(Self::Figure),
        }
    }

    /// Utilization is always of use, as it shows when the counters are stuck.
    pub fn is_wanted(self, names: &Names) -> bool {
        self.key()
            .is_none_or(|key| !is_lesser(key) || (names.figures | Keys::BUSY).has(key))
    }

    pub fn meaning(self) -> Option<Meaning> {
        match self {
            Self::Figure(meaning) | Self::PercentOrRatio(meaning) => Some(meaning),
            _ => None,
        }
    }

    pub fn key(self) -> Option<Key> {
        self.meaning().map(|meaning| meaning.key)
    }

    /// A sample's value in our units. Of the values that make no sense, only SM activity and those in doubt are errors.
    pub fn convert(self, value: f64, metric: &str) -> Result<Option<f64>, Misfit> {
        let meaning = match self {
            _ if value.is_nan() => return Ok(None),
            Self::PercentOrRatio(_) => {
                return Ok(Some(value).filter(|value| (0.0..=200.0).contains(value)));
            }
            Self::Figure(meaning) => meaning,
            _ => return Ok(Some(value).filter(|&value| is_amount(value))),
        };
        let share = value * meaning.scale;
        match (scaled(value, meaning), meaning.key) {
            (Ok(None), Key::Active) => activity(Some(share), true)
                .map_err(|why| Misfit::Wrong(format!("active '{share}': {why}"))),
            (value, key) => value.map_err(|doubt| Misfit::of(doubt, key, metric)),
        }
    }
}

/// Why a number is no figure of its column or metric.
pub enum Misfit {
    /// Only this number is bad.
    Wrong(String),
    /// It shows that the others of its column may have another scale, so that no sum can be given.
    InDoubt(String),
    /// Its column is left out.
    Unread(String),
}

impl Misfit {
    pub fn of(doubt: Doubt, key: Key, column: &str) -> Self {
        match doubt {
            Doubt::NoUnit | Doubt::Unread => Self::Unread(doubt.explain(key, column)),
            _ => Self::InDoubt(doubt.explain(key, column)),
        }
    }
}

/// Kubernetes labels each series with the pod that serves it, and moves an exporter's own labels to `exported_pod`.
/// Only dcgm-exporter knows the pods of a GPU. Its own pod is named after the Prometheus job, or after itself.
fn is_of_serving_pod(metric: &str, labels: &Labels<'_>) -> bool {
    let label = |name: &str| {
        labels
            .iter()
            .find(|label| label.0 == name)
            .map(|label| &*label.1)
    };
    let is_named_after = |name| {
        let job = label(name).and_then(|job| job.rsplit('/').next());
        job.zip(label("pod")).is_some_and(|(job, pod)| {
            pod.strip_prefix(job)
                .is_some_and(|rest| rest.starts_with('-'))
        })
    };
    let knows_no_pods = EXPORTERS
        .iter()
        .skip(1)
        .any(|start| metric.starts_with(start));
    knows_no_pods || is_named_after("job") || is_named_after("service")
}

pub struct Series {
    pub quantity: Quantity,
    /// The GPU's host, number and UUID.
    pub names: [(Key, Option<String>); 3],
    /// The names and values of the other labels, packed, as a month has many thousands of series.
    labels: Box<[u8]>,
    /// A hash of what tells its GPU, and one of its other labels.
    pub gpu: u64,
    pub labels_hash: u64,
    /// A hash of the labels that tell of holders, if it has any.
    pub holders: Option<u64>,
}

/// A series and one of its values.
pub type Point = (Arc<Series>, Option<f64>);

impl Series {
    pub fn new(
        metric: &str,
        quantity: Quantity,
        mut labels: Labels<'_>,
        names: &Names,
    ) -> Arc<Self> {
        let (named, by_all_labels) = name_gpu(&mut labels, names);
        // A label such as `node` stands in for the host.
        let is_of_place =
            |(name, _): &&(&str, _)| match names.meaning(name).map(|meaning| meaning.key) {
                Some(Key::Host) => named[0].1.is_none() && *name != "instance",
                _ => named[2].1.is_none() && *name == "slurmjobid",
            };
        let is_named = named[1].1.is_some() || named[2].1.is_some();
        let place: Vec<_> = labels.iter().filter(is_of_place).collect();
        let gpu = match is_named && (named[0].1.is_some() || !place.is_empty()) {
            true => FixedState::default().hash_one((named.each_ref().map(|(_, name)| name), place)),
            false => by_all_labels,
        };
        if is_of_serving_pod(metric, &labels) {
            labels.retain(|(name, _)| !matches!(*name, "pod" | "namespace" | "container"));
        }
        // A label of the cluster's must not pass for one of our keys.
        labels.retain(|(name, _)| rewritten_key(name).is_none());
        let holders = Vec::from_iter(
            labels
                .iter()
                .filter(|(name, _)| *name != "job" && Keys::OF_HOLDERS.fit(name)),
        );
        let own_name = |name| if name == "job" { SCRAPE_JOB } else { name };
        let renamed = Vec::from_iter(
            labels
                .iter()
                .map(|(name, value)| (own_name(*name), &**value)),
        );
        Arc::new(Self {
            holders: (!holders.is_empty()).then(|| FixedState::default().hash_one(holders)),
            names: named.map(|(key, name)| (key, name.map(String::from))),
            labels_hash: FixedState::default().hash_one(&labels),
            labels: postcard::to_extend(&renamed, Vec::new())
                .unwrap_or_default()
                .into(),
            quantity,
            gpu,
        })
    }

    pub fn tells_busy(&self) -> bool {
        self.quantity.key().is_some_and(|key| Keys::BUSY.has(key))
    }

    /// What tells its machine, or else its GPU. `host` is that of its line.
    pub fn machine(&self, host: &str) -> u64 {
        let [(_, own), ..] = &self.names;
        match own.as_deref().unwrap_or(host) {
            "" => self.gpu,
            host => FixedState::default().hash_one(host),
        }
    }

    /// The memory that it takes, roughly.
    pub fn bytes(&self) -> usize {
        400 + self.labels.len()
    }

    pub fn labels(&self) -> Vec<(&str, &str)> {
        postcard::from_bytes(&self.labels).unwrap_or_default()
    }
}

type Named<'a> = [(Key, Option<Cow<'a, str>>); 3];

/// Takes the labels that name the GPU out of `labels`. Gives them, and a hash of all that may tell the GPU.
fn name_gpu<'a>(labels: &mut Labels<'a>, names: &Names) -> (Named<'a>, u64) {
    labels.retain(|(name, value)| !value.is_empty() && *name != Key::Metric.name());
    let is_host = |name: &str| {
        names
            .meaning(name)
            .is_some_and(|meaning| meaning.key == Key::Host)
    };
    let has_host = |labels: &Labels<'_>| {
        labels
            .iter()
            .any(|(name, _)| *name != "instance" && is_host(name))
    };
    let has_host = labels.iter().any(|(name, _)| *name == "instance") && has_host(labels);
    let mut take = |name: &str| {
        let at = labels
            .iter()
            .position(|(own, _)| own.eq_ignore_ascii_case(name))?;
        Some(labels.remove(at).1)
    };
    // In jobstats, `ordinal` is nvidia-smi's number, and `minor_number` that of a device file.
    let mut number = |name| {
        let text = take(name).filter(|text| !number::is_missing(text))?;
        Some(number::plain_whole(&text).map_or(text, Cow::from))
    };
    let gpu = match (
        number("gpu").or_else(|| number("ordinal")),
        number("GPU_I_ID"),
        number("GPU_C_ID"),
    ) {
        (gpu, Some(instance), compute) => {
            let compute = compute.map(|id| format!(":ci{id}")).unwrap_or_default();
            Some(format!("{}:gi{instance}{compute}", gpu.unwrap_or_default()).into())
        }
        (gpu, ..) => gpu,
    };
    let host = take("Hostname")
        .or_else(|| take("host"))
        .or_else(|| (!has_host).then(|| take("instance"))?);
    let uuid = take("UUID");
    // Where no UUID tells the GPU, another label may. Under `slurmjobid`, each job numbers its own GPUs.
    let is_of_users =
        |name: &str| name.contains("vgpu") || Keys::OF_HOLDERS.fit(name) && name != "slurmjobid";
    let may_tell = |(name, _): &&(&str, _)| uuid.is_none() && (gpu.is_none() || !is_of_users(name));
    let others: Vec<_> = labels.iter().filter(may_tell).collect();
    let hash = FixedState::default().hash_one((&host, &gpu, &uuid, others));
    (
        [(Key::Host, host), (Key::Gpu, gpu), (Key::Uuid, uuid)],
        hash,
    )
}
