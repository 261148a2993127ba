//! OpenCL, with one platform: the `cl` subjects, and then the GPUs that CUDA sees.

use crate::cuda;
use crate::profile::{Subject, subjects};

const INVALID_VALUE: i32 = -30;

fn devices() -> Vec<Subject> {
    let all = subjects();
    let others = all.iter().filter(|subject| subject.name.starts_with("cl"));
    others.cloned().chain(cuda::visible()).collect()
}

fn info(device: &Subject, query: u32) -> Option<Vec<u8>> {
    let is_nvidia = !device.name.starts_with("cl");
    Some(match query {
        0x1000 => (if device.or("cpu", false) { 2u64 } else { 4 })
            .to_ne_bytes()
            .into(),
        0x1002 => cuda::sms(device).to_ne_bytes().into(),
        0x101f => cuda::total(device).to_ne_bytes().into(),
        0x102b => (device.text("name") + "\0").into(),
        0x102c => (device.text("vendor") + "\0").into(),
        0x106a if is_nvidia => device.uuid_bytes().into(),
        0x4000 if is_nvidia => device.capability().0.to_ne_bytes().into(),
        0x4001 if is_nvidia => device.capability().1.to_ne_bytes().into(),
        _ => return None,
    })
}

/// Answers OpenCL's two-step query: first for the size, then for the items.
unsafe fn answer<T, N>(items: &[T], out: *mut T, count: *mut N, length: N) {
    unsafe {
        if !out.is_null() {
            out.copy_from(items.as_ptr(), items.len());
        }
        if !count.is_null() {
            *count = length;
        }
    }
}

exports! {
    fn clGetPlatformIDs(_room: u32, out: *mut usize, count: *mut u32) { answer(&[1], out, count, 1) }
    fn clGetDeviceIDs(_platform: usize, _kind: u64, _room: u32, out: *mut usize, count: *mut u32) {
        let ids: Vec<usize> = (1..=devices().len()).collect();
        answer(&ids, out, count, ids.len() as u32)
    }
    fn clGetDeviceInfo(id: usize, query: u32, _room: usize, out: *mut u8, size: *mut usize) {
        let bytes = info(&devices()[id - 1], query).ok_or(INVALID_VALUE)?;
        answer(&bytes, out, size, bytes.len())
    }
}
