//! Users' names, from a name service that may be slow.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use crate::task;

/// How long a uid with no name goes before it is looked up again.
const RETRY_AFTER: Duration = Duration::from_secs(60);

enum Name {
    Pending,
    Known(String),
    Unknown(Instant),
}

static NAMES: Mutex<BTreeMap<u32, Name>> = Mutex::new(BTreeMap::new());
static ANSWERED: Condvar = Condvar::new();

/// The user's name, or else the number. A lookup that takes longer than `patience` continues, and a
/// later call gets its result.
pub fn user_name(uid: u32, patience: Duration) -> String {
    let known = || {
        let mut names = NAMES.lock().ok()?;
        let is_due =
            |name: &Name| matches!(name, Name::Unknown(since) if since.elapsed() > RETRY_AFTER);
        if names.get(&uid).is_none_or(is_due) {
            task::spawn(Box::new(move || look_up(uid))).ok()?;
            names.insert(uid, Name::Pending);
        }
        let is_pending =
            |names: &mut BTreeMap<u32, Name>| matches!(names.get(&uid), Some(Name::Pending));
        let answered = ANSWERED.wait_timeout_while(names, patience, is_pending);
        match answered.ok()?.0.get(&uid)? {
            Name::Known(name) => Some(name.clone()),
            _ => None,
        }
    };
    known().unwrap_or_else(|| uid.to_string())
}

fn look_up(uid: u32) {
    let name = uzers::get_user_by_uid(uid).map(|user| user.name().to_string_lossy().into());
    let name = name.map_or_else(|| Name::Unknown(Instant::now()), Name::Known);
    drop(NAMES.lock().map(|mut names| names.insert(uid, name)));
    ANSWERED.notify_all();
}
