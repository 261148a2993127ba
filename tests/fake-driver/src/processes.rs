//! Who holds a GPU: each process with a context keeps a file of its bytes, and the profile may name others.

use std::fs::{self, File};

use nvml_wrapper_sys::bindings::nvmlProcessInfo_t as Info;

use crate::profile::{Subject, folder, tally};

pub fn hold(gpu: &Subject, bytes: Option<u64>, kind: char) {
    let path = folder().join(format!("holder {} {}", gpu.name, std::process::id()));
    let Some(bytes) = bytes else {
        return drop(fs::remove_file(path));
    };
    // As CUDA keeps /dev/nvidia-uvm open.
    std::mem::forget(File::create(folder().join("nvidia-uvm")));
    let draft = folder().join(format!("draft {}", std::process::id()));
    drop(
        fs::write(&draft, format!("{kind}{}", bytes >> 20)).and_then(|()| fs::rename(draft, path)),
    );
}

/// Each is `PID:c512`: `c` for compute, `m` for an MPS client or `g` for graphics, and its MiB.
fn all(gpu: &Subject) -> Vec<String> {
    let live = |file: fs::DirEntry| {
        let name = file.file_name().into_string().ok()?;
        let pid = name.strip_prefix(&format!("holder {} ", gpu.name))?;
        fs::read_to_string(format!("/proc/{pid}/stat"))
            .ok()
            .filter(|stat| !stat.contains(") Z "))?;
        Some(format!("{pid}:{}", fs::read_to_string(file.path()).ok()?))
    };
    let named = gpu.text("processes");
    let named = named.split_terminator(',').map(String::from);
    fs::read_dir(folder())
        .unwrap()
        .flatten()
        .filter_map(live)
        .chain(named)
        .collect()
}

/// # Safety
/// `out` must have room for `count` elements.
pub unsafe fn list(gpu: &Subject, kinds: &str, count: *mut u32, out: *mut Info) -> Result<(), i32> {
    const INSUFFICIENT_SIZE: i32 = 7;
    let info = |text: &String| {
        let (pid, rest) = text.split_once(':')?;
        let memory = rest[1..].parse().map_or(u64::MAX, |mib: u64| mib << 20);
        kinds.contains(&rest[..1]).then(|| Info {
            pid: pid.parse().unwrap(),
            usedGpuMemory: memory,
            gpuInstanceId: u32::MAX,
            computeInstanceId: u32::MAX,
        })
    };
    tally(&format!("list {kinds}"));
    let listed: Vec<Info> = all(gpu).iter().filter_map(info).collect();
    unsafe {
        if (count.replace(listed.len() as u32) as usize) < listed.len() {
            return Err(INSUFFICIENT_SIZE);
        }
        out.copy_from(listed.as_ptr(), listed.len());
    }
    Ok(())
}
