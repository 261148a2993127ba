//! CUDA's driver API, with the memory costs of an H100.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::env;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use crate::profile::{Subject, branch, enter, gpus, log, machine, tally};
use crate::{counters, processes, put_text};

const INVALID_VALUE: i32 = 1;
const OUT_OF_MEMORY: i32 = 2;
const NO_DEVICE: i32 = 100;

const MIB: u64 = 1 << 20;
pub const RESERVED: u64 = 480 * MIB;
const CONTEXT: u64 = 526 * MIB;
const STACKS: u64 = 264 * MIB;

/// An attribute's number, its key in a profile, and an H100's value.
#[rustfmt::skip]
const ATTRIBUTES: &[(i32, &str, i32)] = &[
    (1, "", 1024), (2, "", 1024), (3, "", 1024), (4, "", 64), (5, "", i32::MAX), (6, "", 65535),
    (7, "", 65535), (8, "", 49152), (9, "", 65536), (10, "", 32), (11, "", i32::MAX), (12, "", 65536),
    (13, "clock_khz", 1_980_000), (14, "", 512), (15, "", 1), (17, "", 0),
    (18, "integrated", 0), (19, "", 1), (20, "compute_mode", 0), (21, "", 131_072), (22, "", 131_072),
    (23, "", 65536), (24, "", 16384), (25, "", 16384), (26, "", 16384), (27, "", 32768), (28, "", 32768),
    (29, "", 2048), (30, "", 512), (31, "", 1), (32, "", 1), (34, "", 0), (36, "memory_khz", 2_619_000),
    (37, "bus_bits", 5120), (38, "", 52_428_800), (39, "threads", 2048), (40, "", 3), (41, "", 1),
    (42, "", 32768), (43, "", 2048), (50, "", 0), (81, "", 233_472), (82, "", 65536), (83, "", 1),
    (90, "", 1), (95, "", 1), (97, "shared_optin", 232_448), (106, "blocks", 32),
];

static VISIBLE: OnceLock<Vec<String>> = OnceLock::new();
/// By device, what this process holds.
static HELD: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
thread_local! {
    static CURRENT: Cell<i32> = const { Cell::new(-1) };
    static PEAK: Cell<u32> = const { Cell::new(0) };
}

pub fn total(gpu: &Subject) -> u64 {
    gpu.or("memory_mib", 81559) * MIB - RESERVED
}

/// A rival takes its memory just as this process makes a context.
pub fn used(gpu: &Subject) -> u64 {
    let held = HELD.lock().unwrap().get(&gpu.name).copied();
    gpu.or("used_mib", 0) * MIB + held.map_or(0, |held| held + gpu.or("rival_mib", 0) * MIB)
}

/// As on the real card, the last 4 MiB cannot be had.
fn take(gpu: &Subject, bytes: u64) -> Result<(), i32> {
    let bytes = bytes.next_multiple_of(2 * MIB);
    if used(gpu) > total(gpu) || bytes + 4 * MIB > free(gpu) {
        return Err(OUT_OF_MEMORY);
    }
    *HELD.lock().unwrap().entry(gpu.name.clone()).or_default() += bytes;
    publish(gpu);
    Ok(())
}

fn publish(gpu: &Subject) {
    let held = HELD.lock().unwrap().get(&gpu.name).copied();
    processes::hold(gpu, held, if under_mps() { 'm' } else { 'c' });
}

/// The value of a variable that limits an MPS client.
fn mps_limit(name: &str) -> Option<String> {
    env::var(name).ok().filter(|_| {
        under_mps()
            && !machine()
                .text("mps_ignores")
                .split(',')
                .any(|part| !part.is_empty() && name.contains(part))
    })
}

/// The total that is stated does not change under MPS.
fn free(gpu: &Subject) -> u64 {
    let limit = mps_limit("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT")
        .map(|limit| limit[2..limit.len() - 1].parse::<u64>().unwrap() * MIB);
    let own = HELD.lock().unwrap().get(&gpu.name).copied().unwrap_or(0);
    (total(gpu) - used(gpu)).min(limit.map_or(u64::MAX, |limit| limit - own))
}

/// In CUDA's order, up to the first name that it does not know. Before driver 570
/// one MIG device hides all else; since then, only the others of its GPU instance.
pub fn visible() -> Vec<Subject> {
    let with_parts = |gpu: &Subject| [vec![gpu.clone()], gpu.mig_devices()].concat();
    let mut all = gpus();
    all.retain(|gpu| gpu.or("cuda", 0) >= 0);
    if env::var("CUDA_DEVICE_ORDER").as_deref() != Ok("PCI_BUS_ID") {
        all.sort_by_key(|gpu| gpu.or("cuda", 0));
    }
    // An MPS client numbers only the GPUs that its daemon was given.
    all.retain(|gpu| !under_mps() || gpu.or("in_mps", true));
    let named = |name: &str| match name.parse::<usize>() {
        Ok(ordinal) => all.get(ordinal).cloned(),
        Err(_) => all.iter().flat_map(with_parts).find(|device| {
            name.len() > 4 && device.uuid().starts_with(name)
                || device.is_mig() && device.old_name() == name
        }),
    };
    let chosen = match env::var("CUDA_VISIBLE_DEVICES") {
        Ok(list) => list.split(',').map_while(named).collect(),
        Err(_) => all.clone(),
    };
    let mut devices: Vec<Subject> = chosen.iter().flat_map(with_parts).collect();
    devices.retain(|device| match device.is_mig() {
        true => !device.text("fail").starts_with("nvml:4"),
        false => device.or("mig", 0) == 0,
    });
    devices.dedup_by_key(|device| (device.board().name, device.get::<u32>("gi")));
    match devices.iter().find(|device| device.is_mig()) {
        Some(device) if branch() < 570 => vec![device.clone()],
        _ => devices,
    }
}

/// With no daemon in its folder, a process silently goes without MPS.
pub fn under_mps() -> bool {
    env::var_os("CUDA_MPS_PIPE_DIRECTORY")
        .is_some_and(|folder| Path::new(&folder).join("control").exists())
}

/// An MPS client is told its share of the SMs, as if that were all.
pub fn sms(gpu: &Subject) -> u32 {
    let all = gpu.or("sms", 0);
    match mps_limit("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") {
        Some(percent) => {
            let least = if gpu.capability().0 >= 9 { 8 } else { 2 };
            ((f64::from(all) * percent.parse::<f64>().unwrap() / 200.0) as u32 * 2).max(least)
        }
        None => all,
    }
}

fn device(ordinal: i32) -> Result<Subject, i32> {
    enter(
        VISIBLE
            .get()
            .and_then(|names| names.get(ordinal as usize))
            .ok_or(INVALID_VALUE)?,
    )
}

fn current() -> Result<Subject, i32> {
    device(CURRENT.get())
}

fn attribute(gpu: &Subject, id: i32) -> Option<i32> {
    match id {
        16 => Some(sms(gpu) as i32),
        133 => (branch() >= 545).then_some(under_mps().into()),
        33 => Some(gpu.bus() as i32),
        75 => Some(gpu.capability().0),
        76 => Some(gpu.capability().1),
        _ => ATTRIBUTES
            .iter()
            .find(|row| row.0 == id)
            .map(|&(_, key, value)| gpu.or(key, value)),
    }
}

/// Places blocks on one SM, warp by warp, until one does not fit.
fn resident(gpu: &Subject, threads: u32) -> u32 {
    let [sms, most_threads, most_blocks] =
        [16, 39, 106].map(|id| attribute(gpu, id).unwrap() as u32);
    let fitting =
        (1..=most_blocks).take_while(|blocks| blocks * threads.div_ceil(32) <= most_threads / 32);
    gpu.or("measured", fitting.count() as u32 * threads * sms)
}

/// Opens the first GPU, and takes so many MiB beside the context.
pub fn hold(mib: u64) -> Option<Subject> {
    let mut context = 0;
    let status = unsafe { cuInit(0) + cuDevicePrimaryCtxRetain(&mut context, 0) };
    device(0)
        .ok()
        .filter(|gpu| status == 0 && take(gpu, mib * MIB).is_ok())
}

exports! {
    fn cuInit(_flags: u32) {
        let names = VISIBLE.get_or_init(|| visible().into_iter().map(|device| device.name).collect());
        names.iter().try_for_each(|name| enter(name).map(drop))?;
        names.first().ok_or(NO_DEVICE)?;
        if under_mps() {
            log("MPS client".into());
            visible().iter().for_each(|gpu| processes::hold(gpu, Some(0), 'm'))
        }
    }
    fn cuDriverGetVersion(version: *mut i32) { *version = 13000 }
    fn cuDeviceGetCount(count: *mut i32) { *count = VISIBLE.get().map_or(0, Vec::len) as i32 }
    fn cuDeviceGet(handle: *mut i32, ordinal: i32) { *handle = ordinal }
    fn cuDeviceGetUuid_v2(uuid: *mut [u8; 16], handle: i32) { *uuid = device(handle)?.uuid_bytes() }
    fn cuDeviceGetUuid(uuid: *mut [u8; 16], handle: i32) { *uuid = device(handle)?.board().uuid_bytes() }
    fn cuDeviceGetName(text: *mut u8, _size: i32, handle: i32) { put_text(text, &device(handle)?.text("name")) }
    fn cuDeviceTotalMem_v2(bytes: *mut u64, handle: i32) { *bytes = total(&device(handle)?) }
    fn cuDeviceGetAttribute(value: *mut i32, id: i32, handle: i32) {
        *value = attribute(&device(handle)?, id).ok_or(INVALID_VALUE)?
    }
    fn cuDeviceCanAccessPeer(can: *mut i32, from: i32, to: i32) {
        *can = (device(from)?.text("name") == device(to)?.text("name")).into()
    }

    fn cuDevicePrimaryCtxSetFlags_v2(_handle: i32, _flags: u32) {}
    fn cuDevicePrimaryCtxRetain(context: *mut isize, handle: i32) {
        let gpu = device(handle)?;
        if let Some(folder) = env::var_os("CUDA_MPS_PIPE_DIRECTORY").filter(|_| under_mps()) {
            std::fs::write(Path::new(&folder).join(format!("client.{}", std::process::id())), "").unwrap()
        }
        take(&gpu, CONTEXT)?;
        counters::launch(&gpu, 0, 0, false);
        std::thread::sleep(std::time::Duration::from_millis(gpu.or("context_ms", 0)));
        *context = handle as isize + 1
    }
    fn cuDevicePrimaryCtxRelease_v2(handle: i32) {
        let name = device(handle)?.name;
        HELD.lock().unwrap().remove(&name);
        publish(&device(handle)?);
        tally("release");
    }
    fn cuCtxSetCurrent(context: isize) { CURRENT.set(context as i32 - 1) }
    fn cuCtxSetLimit(limit: i32, value: usize) {
        let name = current()?.name;
        if (limit, value) == (0, 0) {
            *HELD.lock().unwrap().get_mut(&name).unwrap() -= STACKS;
            publish(&current()?)
        }
    }
    fn cuMemGetInfo_v2(free: *mut u64, all: *mut u64) {
        let gpu = current()?;
        (*free, *all) = (self::free(&gpu), total(&gpu))
    }
    fn cuMemAlloc_v2(address: *mut u64, bytes: u64) {
        log(format!("allocation {bytes}"));
        take(&current()?, bytes)?;
        *address = 1
    }
    fn cuMemsetD8_v2(_address: u64, _value: u8, _bytes: usize) { PEAK.set(0) }
    fn cuMemcpyDtoH_v2(tally: *mut [u32; 4], _address: u64, _bytes: usize) { *tally = [0, PEAK.get(), 0, 0] }

    fn cuModuleLoadData(_module: *mut usize, _ptx: *const u8) { current()?; }
    fn cuModuleGetFunction(function: *mut usize, _module: usize, name: *const u8) { *function = (*name.add(1)).into() }
    fn cuFuncSetAttribute(_function: usize, _attribute: i32, _value: i32) {}
    fn cuLaunchKernel(function: usize, blocks: u32, _y: u32, _z: u32, threads: u32, _ty: u32, _tz: u32,
                      shared: u32, _stream: usize, arguments: *const *const u64, _extra: usize) {
        let gpu = current()?;
        match function as u8 {
            // The second letters of census, spin and stall differ.
            b'e' => PEAK.set(resident(&gpu, threads)),
            _ => {
                log(format!("spin {} blocks={blocks} shared={shared} ns={}", gpu.name, **arguments));
                counters::launch(&gpu, blocks.min(sms(&gpu)), **arguments as i64 / 1000, function as u8 == b't')
            }
        }
    }
    fn cuEventCreate(_event: *mut usize, _flags: u32) {}
    fn cuEventRecord(_event: usize, _stream: usize) {}
    fn cuEventSynchronize(_event: usize) { current()?; }
}
