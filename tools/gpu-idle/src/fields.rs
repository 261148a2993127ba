//! The fields of a record.

use gputools_core::Key;
use gputools_core::card::Device;
use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_core::units::Time;
use gputools_stats::idleness::Spell;

#[rustfmt::skip]
pub const FIELDS: &[Field<Getter<Spell>>] = &[
    Field::shown("host", Unit::Text, "the machines of its GPUs, between commas", |spell| names(spell, |device| device.host)),
    Field::shown("job", Unit::Text, "the job, or the pod", |spell| spell.detail(Key::Job).into()),
    Field::shown("user", Unit::Text, "the user", |spell| spell.detail(Key::User).into()),
    Field::shown("gpus", Unit::Count, "how many GPUs it holds", |spell| Value::Count(spell.gpus.len() as u64)),
    Field::shown("state", Unit::Text, "stalled, asleep, idle or unopened", |spell| spell.state.name().into()),
    Field::shown("since", Unit::Time, "when its last work ended, or its readings began", |spell| Time::from_millis(spell.since).into()),
    Field::shown("idle", Unit::Seconds, "the time since then that has readings", |spell| Unit::Seconds.value(Some(spell.idle as f64 / 1e3))),
    Field::on_request("gpu", Unit::Text, "the numbers of its GPUs, between commas", |spell| names(spell, |device| device.gpu)),
    Field::on_request("memory_used", Unit::Bytes, "the memory in use on those GPUs together", |spell| Unit::Bytes.value(spell.memory)),
    Field::on_request("account", Unit::Text, "the job's account", |spell| spell.detail(Key::Account).into()),
    Field::on_request("partition", Unit::Text, "its partition", |spell| spell.detail(Key::Partition).into()),
    Field::on_request("array", Unit::Text, "its job array", |spell| spell.detail(Key::Array).into()),
    Field::on_request("task", Unit::Text, "its number in that array", |spell| spell.detail(Key::Task).into()),
    Field::on_request("nodes", Unit::Count, "on how many nodes it runs", |spell| spell.detail(Key::Nodes).and_then(|count| count.parse::<u32>().ok()).into()),
    Field::on_request("pod", Unit::Text, "the pod", |spell| spell.detail(Key::Pod).into()),
    Field::on_request("namespace", Unit::Text, "its namespace", |spell| spell.detail(Key::Namespace).into()),
    Field::on_request("container", Unit::Text, "its containers that have GPUs", |spell| spell.detail(Key::Container).into()),
];

/// One name of each of the holder's GPUs, with none twice.
fn names<'a>(spell: &'a Spell, name: fn(Device<'a>) -> &'a str) -> Value<'a> {
    let mut names = Vec::new();
    for own in spell.gpus.iter().map(|gpu| name(gpu.device())) {
        if !own.is_empty() && !names.contains(&own) {
            names.push(own);
        }
    }
    (!names.is_empty()).then(|| names.join(",")).into()
}
