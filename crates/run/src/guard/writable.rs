//! The places in which a guarded command can really write.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use gputools_core::{Error, Result};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

/// CUDA does not start unless it can write in /proc.
const DEVICES: [&str; 3] = ["/dev", "/dev/shm", "/proc"];
const CACHES_IN_HOME: [&str; 3] = [".cache", ".nv", ".triton"];
const CACHE_VARIABLES: [&str; 6] = [
    "XDG_CACHE_HOME",
    "CUDA_CACHE_PATH",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_HOME",
    "HF_HOME",
];

pub struct Writable {
    /// With no symbolic links in them.
    pub paths: Vec<PathBuf>,
    /// The folders that were made for caches, because the command could not make them. Each comes before its parent.
    made: Vec<PathBuf>,
    /// A shared lock on each cache, so that another run does not remove one that it has made.
    locks: Vec<File>,
}

impl Writable {
    /// The places that the user has opened.
    pub fn opened(paths: &[PathBuf]) -> Result<Self> {
        let real = |path: &PathBuf| {
            fs::canonicalize(path).map_err(|error| {
                Error::usage(
                    Error::io(format_args!("--writable {}", path.display()), &error).to_string(),
                )
            })
        };
        Ok(Self {
            paths: paths.iter().map(real).collect::<Result<_>>()?,
            made: Vec::new(),
            locks: Vec::new(),
        })
    }

    /// Adds `temp`, the devices and the caches. A cache that is or holds the working folder or the home stays closed.
    pub fn add_usual(&mut self, temp: &Path) {
        let always = DEVICES.into_iter().map(Path::new).chain([temp]);
        self.paths.extend(always.flat_map(fs::canonicalize));
        let home = env::home_dir().and_then(|home| fs::canonicalize(home).ok());
        let in_home = home
            .iter()
            .flat_map(|home| CACHES_IN_HOME.map(|name| home.join(name)));
        let named = CACHE_VARIABLES
            .into_iter()
            .filter_map(env::var_os)
            .flat_map(std::path::absolute);
        let precious = Vec::from_iter(home.iter().cloned().chain(env::current_dir()));
        for cache in in_home.chain(named) {
            let missing = cache
                .ancestors()
                .take_while(|folder| folder.symlink_metadata().is_err());
            self.made.splice(..0, missing.map(PathBuf::from));
            drop(fs::create_dir_all(&cache));
            self.locks
                .extend(locked(&cache, FlockOperation::NonBlockingLockShared));
            let real = fs::canonicalize(cache).ok();
            self.paths.extend(
                real.filter(|cache| !precious.iter().any(|folder| folder.starts_with(cache))),
            );
        }
    }

    pub fn has(&self, path: &Path) -> bool {
        fs::canonicalize(path)
            .is_ok_and(|path| self.paths.iter().any(|open| path.starts_with(open)))
    }
}

impl Drop for Writable {
    /// Removes the caches that were made and not used.
    fn drop(&mut self) {
        self.locks.clear();
        for folder in &self.made {
            drop(
                locked(folder, FlockOperation::NonBlockingLockExclusive)
                    .map(|_lock| fs::remove_dir(folder)),
            );
        }
    }
}

/// `None` if the folder is missing or another run has it. A file system with no locks counts as giving one.
fn locked(folder: &Path, operation: FlockOperation) -> Option<File> {
    File::open(folder)
        .ok()
        .filter(|file| flock(file, operation) != Err(Errno::WOULDBLOCK))
}
