//! Which card a workload ran on, and what is not known of the two.

use std::collections::HashSet;

use gputools_core::card::Model;
use gputools_core::text::shortened;
use gputools_core::{Error, Result, os};
use gputools_gpu::LocalCounts;
use gputools_run::HOST_BOUND;

use crate::estimate::Card;
use crate::workloads::Workload;

/// The notes that have been printed, so that none comes twice.
#[derive(Default)]
pub struct Notes(HashSet<String>);

impl Notes {
    fn say(&mut self, note: String) {
        const MOST: usize = 20;
        if self.0.len() < MOST && self.0.insert(note.clone()) {
            os::warn(note);
        }
    }
}

/// The known model that `--card` means. Where its words fit several, the log's SM count may decide.
fn meant(name: &str, sms: Option<u32>) -> Result<Option<Model>> {
    let mut models = Model::named(name).map_or_else(|| Model::like(name), |model| vec![model]);
    if models.iter().any(|model| Some(model.sms) == sms) {
        models.retain(|model| Some(model.sms) == sms);
    }
    match &models[..] {
        [_, _, ..] => {
            let names: Vec<_> = models.iter().map(|model| &*model.name).collect();
            Err(Error::usage(format!(
                "--card '{name}': choose from {}",
                names.join(", ")
            )))
        }
        _ => Ok(models.pop()),
    }
}

pub fn identify(
    workload: &Workload,
    chosen: Option<&str>,
    local: &LocalCounts,
    notes: &mut Notes,
) -> Result<Card> {
    let (device, needs) = (workload.device(), &workload.needs);
    let listed = match chosen {
        Some(name) => meant(name, needs.sms)?,
        None => workload.card.as_deref().and_then(Model::named),
    };
    let name = chosen
        .map(|name| listed.as_ref().map_or(name, |model| &model.name))
        .or(workload.card.as_deref());
    let is_slice = device.is_mig()
        || device.uuid.starts_with("MIG-")
        || name.is_some_and(|name| name.contains(" MIG "));
    let found = local.model(&device, name).or_else(|| listed.clone());
    let name = found
        .as_ref()
        .map(|model| &*model.name)
        .or(name)
        .map(|name| shortened(name, 60));
    let model = found
        .as_ref()
        .filter(|model| needs.sms.is_none_or(|sms| sms == model.sms));
    let profiles = model
        .filter(|_| !is_slice)
        .map(|model| model.profiles.clone())
        .unwrap_or_default();
    let unknown = model.map_or(&[][..], |model| model.unknown_profiles);
    match (&name, &found) {
        _ if needs.active.is_none() => notes.say("no MIG or MPS answer: the log has utilization and no SM activity; sm-try measures how many copies fit in each way".into()),
        _ if is_slice => notes.say("the log is of a MIG device already, so the answers are for sharing that slice; measure on a whole card to choose a profile".into()),
        (Some(name), _) if !unknown.is_empty() => notes.say(format!("the MIG profiles of {name} are not all known, so there is no answer for {}; run sm-fit where that card is", unknown.join(", "))),
        _ if !profiles.is_empty() => {}
        (Some(name), Some(other)) if model.is_none() => notes.say(format!("no MIG answer: {name} has {} SMs, and the log's GPU {}; measure on that card", other.sms, needs.sms.unwrap_or_default())),
        (Some(name), _) if Model::named(name).is_some() => notes.say(format!("no MIG answer: {name} has no MIG")),
        (Some(name), _) => notes.say(format!("no MIG answer: no profile is known for '{name}'; run sm-fit where that card is, if it has MIG")),
        (None, _) => notes.say("no MIG answer: the log does not name its card; give --card".into()),
    }
    let logged = workload
        .card
        .as_deref()
        .filter(|&own| chosen.is_some() && !is_slice && name.as_deref() != Some(own));
    if let Some(logged) = logged.filter(|_| model.is_some()) {
        notes.say(format!("the log is of '{}', and not of the --card; the estimates do not allow for their speeds", shortened(logged, 60)));
    }
    let memory = model.and_then(|model| model.memory);
    let memory = if logged.is_some() {
        memory.or(workload.memory_total)
    } else {
        workload.memory_total.or(memory)
    };
    let lacking = [
        (needs.memory.is_none(), "memory_used"),
        (memory.is_none(), "memory_total"),
        (needs.busy.is_none(), "busy"),
        (needs.dram.is_none() && needs.active.is_some(), "dram"),
    ];
    let lacking: Vec<_> = lacking
        .into_iter()
        .filter_map(|(lacks, key)| lacks.then_some(key))
        .collect();
    if !lacking.is_empty() {
        notes.say(format!(
            "the log lacks {}, so fits is NA where that could decide; record with sm-time --log or sm-active -o all",
            lacking.join(", ")
        ));
    }
    if let Some(sms) = needs.sm_limit {
        notes.say(format!("the log was made under a cap of {sms} SMs, as by sm-limit, and does not tell how the job runs on the whole card; log it with no cap"));
    }
    if needs.had_company {
        notes.say("other users, jobs or commands were on the GPU at the same time, so fits is NA where their work could mislead; log the job alone, as under gpu-pick".into());
    }
    if let Some(known) = needs.known {
        notes.say(format!(
            "only {:.1}% of a GPU's log has figures, so fits is NA where the rest could decide",
            known * 100.0
        ));
    }
    if needs
        .active
        .and(needs.busy)
        .is_some_and(|busy| busy < HOST_BOUND)
        && needs.sm_limit.is_none()
    {
        notes.say("busy is under 0.5, so the host sets the job's pace; under MPS, copies of such jobs have run up to 1.5 times slower than estimated, and sm-try measures it".into());
    }
    if workload.is_mixed {
        notes.say("a GPU's readings are of several users, jobs or commands, and are taken as one workload; see --by".into());
    }
    if let Some(peak) = needs.doubtful_memory {
        notes.say(format!("more memory was in use during a long rest or a gap, {peak}, and the log does not tell whose, so fits is NA where that could decide"));
    }
    if workload.is_shuffled {
        notes.say("a GPU's readings are not in order of time, so its rests may be taken for work; sort them".into());
    }
    if needs.idle_start.is_some() {
        notes.say("a workload was idle for over a fifth of its log before it began, as while a job loads, so a longer run can be slower than estimated, and fits is NA where that could decide; log a longer one".into());
    }
    let is_other = name.is_some_and(|name| !name.contains("H100") && !name.contains("H200"));
    Ok(Card {
        memory,
        profiles,
        lacks_profiles: !unknown.is_empty(),
        was_measured: needs.sms == Some(132) && !is_other,
    })
}
