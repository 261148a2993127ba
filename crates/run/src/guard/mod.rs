//! Keeps a command from changing the user's files. It guards against accidents, and not against attacks.
//!
//! Read-only [`mounts`] come first, because Landlock stops neither `chmod` nor, before its third version, `truncate`,
//! and it forbids the mounts that Apptainer makes.

mod mounts;
mod writable;

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gputools_core::{Error, Result, os};
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};

use mounts::Namespace;
use writable::Writable;

#[derive(Clone, Copy, PartialEq)]
enum Means {
    /// Read-only mounts, and a throw-away layer over the working folder.
    Layer,
    Mounts,
    Landlock,
    /// The user has opened the root folder.
    Off,
}

pub struct FileGuard {
    means: Means,
    writable: Writable,
    /// The commands' `TMPDIR`, unless the user has opened their own.
    temp: Option<PathBuf>,
}

impl FileGuard {
    /// Finds a means that stops a write of our own. The commands can write in `opened`, in the caches and in the
    /// devices. `folder` is a private one, in which their `TMPDIR` is made.
    pub fn new(opened: &[PathBuf], folder: &Path) -> Result<Self> {
        let mut guard = Self {
            means: Means::Off,
            writable: Writable::opened(opened)?,
            temp: None,
        };
        if guard.writable.has(Path::new("/")) {
            return Ok(guard);
        }
        let temp = folder.join("tmp");
        fs::create_dir(&temp).map_err(|error| Error::io(temp.display(), &error))?;
        guard.temp = (!guard.writable.has(&temp)).then(|| temp.clone());
        guard.writable.add_usual(&temp);
        for means in [Means::Layer, Means::Mounts, Means::Landlock] {
            guard.means = means;
            if guard.holds(folder, &temp).unwrap_or(false) {
                return Ok(guard);
            }
        }
        Err(Error::unavailable(
            "cannot keep the command from overwriting your files, as this system allows neither user namespaces nor Landlock; \
             if the command saves nothing, give --writable /",
        ))
    }

    /// Whether a guarded shell can make a file in `temp`, and cannot in a closed place.
    fn holds(&self, folder: &Path, temp: &Path) -> io::Result<bool> {
        let places = [os::temp_folder(), "/tmp".into(), "/var/tmp".into()];
        let mut closed = places
            .into_iter()
            .chain(std::env::home_dir())
            .filter(|place| !self.writable.has(place));
        let closed = closed.find_map(|place| tempfile::tempdir_in(place).ok());
        let refused = closed.as_ref().map(|closed| closed.path().join("proof"));
        let (allowed, layer) = (temp.join("proof"), tempfile::tempdir_in(folder)?);
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", r#"for file do true >"$file"; done"#, "proof"])
            .args(refused.iter().chain([&allowed]))
            .stdin(Stdio::null())
            .stderr(Stdio::null());
        self.confine(&mut shell, layer.path(), &[])?;
        // The wait fails if SIGCHLD is ignored, but only once the shell has ended.
        drop(shell.spawn()?.wait());
        let was_allowed = fs::remove_file(allowed).is_ok();
        Ok(was_allowed && !refused.is_some_and(|refused| refused.exists()))
    }

    pub fn is_on(&self) -> bool {
        self.means != Means::Off
    }

    /// Puts `command` under the guard, and lets it write in `own` too. `layer` is a folder of its own, which gets what it
    /// writes in the working folder.
    pub fn confine(&self, command: &mut Command, layer: &Path, own: &[&Path]) -> io::Result<()> {
        let places = self
            .writable
            .paths
            .iter()
            .map(PathBuf::as_path)
            .chain(own.iter().copied());
        let writable = Vec::from_iter(places.flat_map(fs::canonicalize));
        command.envs(self.temp.iter().map(|temp| ("TMPDIR", temp)));
        match self.means {
            Means::Off => {}
            Means::Landlock => restrict(command, &writable)?,
            means => {
                let namespace =
                    Namespace::plan(&writable, (means == Means::Layer).then_some(layer))?;
                // SAFETY: `enter` makes only system calls, and allocates nothing.
                unsafe { command.pre_exec(move || namespace.enter()) };
            }
        }
        Ok(())
    }
}

/// Has Landlock refuse the command's writes outside `writable`. On a kernel without it, this does nothing.
fn restrict(command: &mut Command, writable: &[PathBuf]) -> io::Result<()> {
    let writes = AccessFs::from_write(ABI::V3);
    let ruleset = Ruleset::default()
        .handle_access(writes)
        .and_then(Ruleset::create)
        .and_then(|ruleset| ruleset.add_rules(path_beneath_rules(writable, writes)));
    let mut ruleset = Some(ruleset.map_err(io::Error::other)?);
    let enforce = move || match ruleset.take().map(|ruleset| ruleset.restrict_self()) {
        Some(Ok(_)) => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    // SAFETY: `restrict_self` makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(enforce) };
    Ok(())
}
