//! The `list` format: one fact on each line, in readable units.

use gputools_core::Result;
use gputools_core::record::{Field, Output, Unit, Value};
use gputools_core::text::printable;
use gputools_core::units::Bytes;

use crate::fields::{Described, Get};

pub fn print(fields: &[&Field<Get>], records: &[Described], output: &mut Output) -> Result<()> {
    let labels = records.iter().map(|(gpu, _)| gpu.label().to_string());
    let label_width = labels.clone().map(|label| label.len()).max().unwrap_or(0);
    let names = fields.iter().map(|field| field.name);
    let name_width = names.map(str::len).max().unwrap_or(0);
    for (label, (_, record)) in labels.zip(records) {
        for (field, (name, value)) in fields.iter().zip(record) {
            // `gpu` gets no line of its own, as every line begins with it.
            if *name != "gpu" || fields.len() == 1 {
                let value = readable(value, field.unit);
                output.line(&format!(
                    "{label:label_width$}  {name:name_width$}  {value}"
                ))?;
            }
        }
    }
    Ok(())
}

fn readable(value: &Value<'_>, unit: Unit) -> String {
    let &Value::Count(count) = value else {
        return printable(&value.to_string()).into();
    };
    match unit {
        Unit::Bytes => Bytes(count).to_string(),
        Unit::Bits => format!("{count} bits"),
        Unit::Hertz => format!("{:.0} MHz", count as f64 / 1e6),
        Unit::BytesPerSecond => format!("{:.1} GB/s", count as f64 / 1e9),
        Unit::Flops => format!("{:.2} TFLOP/s", count as f64 / 1e12),
        _ => count.to_string(),
    }
}
