//! Jobs that slow each other, on a GPU with `active=jobs`.
//!
//! With the library preloaded and `JOB` set, any program becomes such a job. tests/README.md lists the keys.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use crate::cuda;
use crate::profile::{Subject, folder};

/// What a working job asks of its GPU.
struct Demand {
    pid: u32,
    /// Its `busy` and its `active`, when it is alone.
    busy: f64,
    active: f64,
    /// How many times longer its kernels take on the SMs that it gets.
    narrowing: f64,
    is_under_mps: bool,
    gives_way: bool,
}

fn demands(gpu: &Subject) -> Vec<Demand> {
    let demand = |file: fs::DirEntry| {
        let name = file.file_name().into_string().ok()?;
        let pid = name
            .strip_prefix(&format!("job {} ", gpu.name))?
            .parse()
            .ok()?;
        fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        let text = fs::read_to_string(file.path()).ok()?;
        let mut numbers = text.split(' ').flat_map(str::parse::<f64>);
        let mut next = || numbers.next();
        Some(Demand {
            pid,
            busy: next()?,
            active: next()?,
            narrowing: next()?,
            is_under_mps: next()? > 0.0,
            gives_way: next() > Some(0.0),
        })
    };
    fs::read_dir(folder())
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(demand)
        .collect()
}

/// Without MPS the jobs take turns on the whole GPU. Under it they run side by side, as far as the SMs go. A job of
/// low priority holds the others up only by its running kernels, which take less time on fewer SMs.
fn slowdown(job: &Demand, all: &[Demand]) -> f64 {
    let (low, equal): (Vec<_>, Vec<_>) = all
        .iter()
        .partition(|other| other.gives_way && !job.gives_way);
    let waiting: f64 = low
        .iter()
        .map(|other| 0.4 * other.active / other.narrowing)
        .sum();
    match job.is_under_mps {
        true => {
            waiting
                + equal
                    .iter()
                    .map(|job| job.active)
                    .sum::<f64>()
                    .max(1.0 + job.busy * (job.narrowing - 1.0))
        }
        false => all.iter().map(|job| job.busy).sum::<f64>().max(1.0),
    }
}

/// The GPU's `active` and `busy`, just now.
pub fn load(gpu: &Subject) -> (f64, f64) {
    let all = demands(gpu);
    let sum = |get: fn(&Demand) -> f64| {
        all.iter()
            .map(|job| get(job) / slowdown(job, &all))
            .sum::<f64>()
    };
    (
        sum(|job| job.active),
        sum(|job| job.busy * job.narrowing).min(1.0),
    )
}

extern "C" fn run() {
    let Ok(text) = env::var("JOB") else {
        return;
    };
    let keys: BTreeMap<_, _> = text
        .split_whitespace()
        .filter_map(|word| word.split_once('='))
        .collect();
    let number = |key, default: f64| {
        keys.get(key)
            .map_or(default, |value| value.parse().unwrap())
    };
    let Some(gpu) = cuda::hold(number("mib", 0.0) as u64) else {
        eprintln!("CUDA error: out of memory");
        process::exit(1);
    };
    thread::sleep(Duration::from_secs_f64(number("load", 0.0)));
    let (busy, all) = (number("busy", 1.0), gpu.or("sms", 1.0));
    let width = number("width", all);
    let narrowing = (width / f64::from(cuda::sms(&gpu))).max(1.0);
    let path = folder().join(format!("job {} {}", gpu.name, process::id()));
    fs::write(
        &path,
        format!(
            "{busy} {} {narrowing} {} {}",
            busy * width / all,
            u8::from(cuda::under_mps()),
            env::var("CUDA_MPS_CLIENT_PRIORITY").unwrap_or_default()
        ),
    )
    .unwrap();
    let (mut done, mut last) = (0.0, Instant::now());
    while done < number("work", 3.0) {
        thread::sleep(Duration::from_millis(50));
        let all = demands(&gpu);
        let slowdown = slowdown(
            all.iter().find(|job| job.pid == process::id()).unwrap(),
            &all,
        );
        done += std::mem::replace(&mut last, Instant::now())
            .elapsed()
            .as_secs_f64()
            / slowdown;
        eprint!(
            "\r{done:.2} s [{:.2}it/s, p95={:.2}]",
            10.0 / slowdown,
            5.0 * slowdown
        );
    }
    fs::remove_file(path).unwrap();
    process::exit(0);
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = run;
