//! `-f devicequery`: the layout of NVIDIA's deviceQuery sample, for the scripts that grep it.

use std::collections::BTreeMap;
use std::time::Duration;

use gputools_core::record::{Output, Pair, Value};
use gputools_core::text::printable;
use gputools_core::{Error, Result, os};
use gputools_gpu::task;

use crate::fields::Described;

/// `{field}` is a field's value, and `{field:style}` one of the spellings in [`spell`].
const DEVICE: &str = r#"
Device {device}: "{name}"
  CUDA Driver Version / Runtime Version          {cuda_version} / NA
  CUDA Capability Major/Minor version number:    {compute_capability}
  Total amount of global memory:                 {memory_allocatable:MiB} MBytes ({memory_allocatable} bytes)
  ({sms:000}) Multiprocessors, ({cores_per_sm:000}) CUDA Cores/MP:    {cores} CUDA Cores
  GPU Max Clock rate:                            {clock:MHz} MHz ({clock:GHz} GHz)
  Memory Clock rate:                             {memory_clock:MHz} Mhz
  Memory Bus Width:                              {memory_bus}-bit
  L2 Cache Size:                                 {l2_cache} bytes
  Maximum Texture Dimension Size (x,y,z)         1D=({texture_1d_x}), 2D=({texture_2d_x}, {texture_2d_y}), 3D=({texture_3d_x}, {texture_3d_y}, {texture_3d_z})
  Maximum Layered 1D Texture Size, (num) layers  1D=({layered_1d_x}), {layered_1d_layers} layers
  Maximum Layered 2D Texture Size, (num) layers  2D=({layered_2d_x}, {layered_2d_y}), {layered_2d_layers} layers
  Total amount of constant memory:               {constant_memory} bytes
  Total amount of shared memory per block:       {shared_per_block} bytes
  Total shared memory per multiprocessor:        {shared_per_sm} bytes
  Total number of registers available per block: {registers_per_block}
  Warp size:                                     {warp_size}
  Maximum number of threads per multiprocessor:  {threads_per_sm}
  Maximum number of threads per block:           {threads_per_block}
  Max dimension size of a thread block (x,y,z): ({block_x}, {block_y}, {block_z})
  Max dimension size of a grid size    (x,y,z): ({grid_x}, {grid_y}, {grid_z})
  Maximum memory pitch:                          {pitch} bytes
  Texture alignment:                             {texture_alignment} bytes
  Concurrent copy and kernel execution:          {copy_overlap} with {copy_engines} copy engine(s)
  Run time limit on kernels:                     {watchdog}
  Integrated GPU sharing Host Memory:            {integrated}
  Support host page-locked memory mapping:       {maps_host_memory}
  Alignment requirement for Surfaces:            {surface_alignment:any}
  Device has ECC support:                        {ecc:enabled}
  Device supports Unified Addressing (UVA):      {unified_addressing}
  Device supports Managed Memory:                {managed_memory}
  Device supports Compute Preemption:            {preemption}
  Supports Cooperative Kernel Launch:            {cooperative_launch}
  Device PCI Domain ID / Bus ID / location ID:   {pci_address:decimal}
  Compute Mode:
     < {compute_mode:long} >"#;

/// Like deviceQuery, this goes by CUDA's numbers and order.
pub fn print(records: Vec<Described>, timeout: Duration, output: &mut Output) -> Result<()> {
    let records = task::within(timeout, move || in_cudas_order(records))?;
    let Some((_, first)) = records.first() else {
        return Err(Error::unavailable(
            "-f devicequery: CUDA lists none of these GPUs",
        ));
    };
    let devices = records.clone();
    let access = task::within(timeout, move || peer_access(&devices))?;
    let count = records.len();

    output.line(&format!(
        "gpu-info Starting...\n\nDetected {count} CUDA Capable device(s)"
    ))?;
    for (_, record) in &records {
        output.line(&fill(DEVICE, record))?;
    }
    for line in access {
        output.line(&line)?;
    }
    output.line(&format!(
        "\ndeviceQuery, CUDA Driver = CUDART, CUDA Driver Version = {}, \
         CUDA Runtime Version = NA, NumDevs = {count}\nResult = {}",
        fill("{cuda_version}", first),
        if os::has_reported() { "FAIL" } else { "PASS" }
    ))
}

fn in_cudas_order(records: Vec<Described>) -> Result<Vec<Described>> {
    let mut numbered = BTreeMap::new();
    for (gpu, mut record) in records {
        if let Some(ordinal) = gpu.own_cuda_ordinal()? {
            record.push(("device", ordinal.into()));
            numbered.insert(ordinal, (gpu, record));
        }
    }
    Ok(numbered.into_values().collect())
}

/// A line for each ordered pair of different GPUs.
fn peer_access(records: &[Described]) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (gpu, own) in records {
        for (peer, peers) in records
            .iter()
            .filter(|(peer, _)| peer.label() != gpu.label())
        {
            let [from, to] = [own, peers].map(|record| fill("{name} (GPU{device})", record));
            let access = spell(&gpu.can_access(peer)?.into(), "");
            lines.push(format!("> Peer access from {from} -> {to} : {access}"));
        }
    }
    Ok(lines)
}

fn field<'a>(record: &'a [Pair<'static>], name: &str) -> &'a Value<'static> {
    let pair = record.iter().find(|(key, _)| *key == name);
    pair.map_or(&Value::Missing, |(_, value)| value)
}

fn fill(template: &str, record: &[Pair<'static>]) -> String {
    let piece = |piece: &str| match piece.split_once('}') {
        Some((slot, text)) => {
            let (name, style) = slot.split_once(':').unwrap_or((slot, ""));
            spell(field(record, name), style) + text
        }
        None => piece.into(),
    };
    template.split('{').map(piece).collect()
}

fn spell(value: &Value<'_>, style: &str) -> String {
    match (value, style) {
        // deviceQuery rounds in single precision.
        (&Value::Count(bytes), "MiB") => format!("{:.0}", bytes as f32 / 1_048_576.0),
        (&Value::Count(hertz), "MHz") => format!("{:.0}", (hertz / 1000) as f32 * 1e-3),
        (&Value::Count(hertz), "GHz") => format!("{:.2}", (hertz / 1000) as f32 * 1e-6),
        (&Value::Count(count), "000") => format!("{count:03}"),
        (&Value::Count(count), "any") => spell(&Value::Flag(count > 0), ""),
        (&Value::Flag(on), "enabled") => if on { "Enabled" } else { "Disabled" }.into(),
        (&Value::Flag(yes), _) => if yes { "Yes" } else { "No" }.into(),
        (Value::Text(address), "decimal") => {
            let parts = address.split([':', '.']).take(3);
            let numbers = parts.flat_map(|part| u32::from_str_radix(part, 16));
            Vec::from_iter(numbers.map(|number| number.to_string())).join(" / ")
        }
        (Value::Text(mode), "long") => long_mode(mode).into(),
        _ => printable(&value.to_string()).into(),
    }
}

fn long_mode(mode: &str) -> &'static str {
    match mode {
        "default" => {
            "Default (multiple host threads can use ::cudaSetDevice() with device simultaneously)"
        }
        "exclusive_thread" => {
            "Exclusive (only one host thread in one process is able to use ::cudaSetDevice() with this device)"
        }
        "prohibited" => "Prohibited (no host thread can use ::cudaSetDevice() with this device)",
        _ => {
            "Exclusive Process (many threads in one process is able to use ::cudaSetDevice() with this device)"
        }
    }
}
