//! The machine profile, and the log of calls. Both lie beside the library.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

thread_local!(pub static CALL: Cell<&'static str> = const { Cell::new("") });

/// `machine`, a GPU such as `0`, a MIG device such as `0:2`, or an OpenCL device such as `cl0`.
#[derive(Clone, Default)]
pub struct Subject {
    pub name: String,
    keys: Arc<BTreeMap<String, String>>,
}

pub fn folder() -> PathBuf {
    env::split_paths(&env::var_os("LD_LIBRARY_PATH").unwrap())
        .next()
        .unwrap()
}

/// Tests change a running machine by adding lines, so the file is read again when it has grown.
pub fn subjects() -> Arc<Vec<Subject>> {
    static CACHE: Mutex<Option<(u64, Arc<Vec<Subject>>)>> = Mutex::new(None);
    let path = folder().join("profile");
    let length = path.metadata().unwrap().len();
    let mut cache = CACHE.lock().unwrap();
    cache.take_if(|(known, _)| *known != length);
    let read = || (length, Arc::new(parse(&fs::read_to_string(path).unwrap())));
    cache.get_or_insert_with(read).1.clone()
}

fn parse(text: &str) -> Vec<Subject> {
    let mut subjects: BTreeMap<&str, BTreeMap<String, String>> = BTreeMap::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        // A name comes last, and may hold anything.
        let (line, name) = line
            .split_once(" name=")
            .map_or((line, None), |(a, b)| (a, Some(b)));
        let mut words = line.split_whitespace();
        let keys = subjects
            .entry(words.next().unwrap_or("machine"))
            .or_default();
        let pairs = words.map(|word| word.split_once('=').unwrap());
        keys.extend(
            pairs
                .chain(name.map(|name| ("name", name)))
                .map(|(k, v)| (k.into(), v.into())),
        );
    }
    let subject = |(name, keys): (&str, _)| Subject {
        name: name.into(),
        keys: Arc::new(keys),
    };
    subjects.into_iter().map(subject).collect()
}

pub fn find(name: &str) -> Option<Subject> {
    subjects()
        .iter()
        .find(|subject| subject.name == name)
        .cloned()
}

pub fn machine() -> Subject {
    find("machine").unwrap_or_default()
}

pub fn gpus() -> Vec<Subject> {
    subjects()
        .iter()
        .filter(|subject| subject.name.parse::<u32>().is_ok())
        .cloned()
        .collect()
}

/// Adds a line to the log, once for each process.
pub fn log(line: String) {
    static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if LOGGED.lock().unwrap().insert(line.clone()) {
        let file = fs::File::options()
            .create(true)
            .append(true)
            .open(folder().join("calls"));
        drop(file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes())));
    }
}

/// Logs every time that something happens, for a test to count.
pub fn tally(what: &str) {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    if machine().or("tally", false) {
        log(format!("{what} #{}", COUNT.fetch_add(1, Ordering::Relaxed)));
    }
}

/// The driver's branch, such as 580.
pub fn branch() -> u32 {
    let version = machine().text("driver");
    version.split('.').next().unwrap().parse().unwrap_or(580)
}

/// Logs the current call on a subject, and plays the faults that the profile gives it.
pub fn enter(name: &str) -> Result<Subject, i32> {
    let call = CALL.get();
    log(format!("{call} {name}"));
    loop {
        let subject = find(name).unwrap_or_default();
        if subject
            .get::<String>("hang")
            .is_some_and(|start| call.starts_with(&start))
        {
            thread::sleep(Duration::from_millis(10));
            continue;
        }
        return match subject
            .get::<String>("fail")
            .as_ref()
            .and_then(|fail| fail.split_once(':'))
        {
            Some((start, code)) if call.starts_with(start) => {
                log(format!("refused {call}"));
                Err(code.parse().unwrap())
            }
            _ => Ok(subject),
        };
    }
}

impl Subject {
    /// A MIG device has the keys of its GPU, unless it has its own. An empty value is none.
    pub fn get<T: FromStr>(&self, key: &str) -> Option<T> {
        match self.keys.get(key) {
            Some(value) => value.parse().ok().filter(|_| !value.is_empty()),
            None if self.is_mig() => self.board().get(key),
            None => None,
        }
    }

    pub fn or<T: FromStr>(&self, key: &str, default: T) -> T {
        self.get(key).unwrap_or(default)
    }

    pub fn text(&self, key: &str) -> String {
        self.or(key, String::new())
    }

    pub fn is_mig(&self) -> bool {
        self.name.contains(':')
    }

    pub fn board(&self) -> Self {
        find(self.name.split(':').next().unwrap()).unwrap()
    }

    pub fn mig_devices(&self) -> Vec<Self> {
        let start = format!("{}:", self.name);
        subjects()
            .iter()
            .filter(|other| other.name.starts_with(&start))
            .cloned()
            .collect()
    }

    /// The GPU's number, and for a MIG device its slot plus one.
    pub fn numbers(&self) -> (u8, u8) {
        let mut parts = self
            .name
            .split(':')
            .map(|part| part.parse::<u8>().unwrap_or(0xcc));
        (
            parts.next().unwrap(),
            parts.next().map_or(0, |slot| slot + 1),
        )
    }

    /// GPU 3 is `GPU-ab030000-…`, and its MIG device 1 is `MIG-ab030200-…`.
    pub fn uuid_bytes(&self) -> [u8; 16] {
        let (gpu, slot) = self.numbers();
        let [a, b, c, d] = machine().or("serial", 0u32).to_be_bytes();
        [0xab, gpu, slot, 0, 0, 0, 0, 0, 0, 0, 0, 0, a, b, c, d]
    }

    /// The only name that a MIG device had before driver 470.
    pub fn old_name(&self) -> String {
        let (gi, ci) = (self.or("gi", 0), self.or("ci", 0));
        format!("MIG-{}/{gi}/{ci}", self.board().uuid())
    }

    pub fn uuid(&self) -> String {
        if self.is_mig() && branch() < 470 {
            return self.old_name();
        }
        let (gpu, slot) = self.numbers();
        let kind = if self.is_mig() { "MIG" } else { "GPU" };
        format!(
            "{kind}-ab{gpu:02x}{slot:02x}00-0000-0000-0000-{:012x}",
            machine().or("serial", 0u32)
        )
    }

    pub fn bus(&self) -> u32 {
        0x10 + u32::from(self.numbers().0)
    }

    pub fn capability(&self) -> (i32, i32) {
        let text = self.text("cc");
        let (major, minor) = text.split_once('.').unwrap();
        (major.parse().unwrap(), minor.parse().unwrap())
    }
}
