//! A folder with driver libraries and a profile, which is also the commands' working folder.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Live, Outcome, ROOT};

const LIBRARIES: [&str; 5] = [
    "libnvidia-ml.so.1",
    "libcuda.so.1",
    "libcuda.so",
    "libOpenCL.so.1",
    "libdcgm.so.4",
];

pub struct Machine(TempDir);

impl Machine {
    pub fn fake_library() -> PathBuf {
        std::env::current_exe()
            .unwrap()
            .with_file_name("libfake_driver.so")
    }

    /// One of tests/machines.
    pub fn new(profile: &str) -> Self {
        Self::within(&std::env::temp_dir(), profile)
    }

    pub fn within(parent: &Path, profile: &str) -> Self {
        let machine = Self(TempDir::new_in(parent).unwrap());
        fs::copy(
            format!("{ROOT}/tests/machines/{profile}"),
            machine.path("profile"),
        )
        .unwrap();
        for library in LIBRARIES {
            symlink(Self::fake_library(), machine.path(library)).unwrap();
        }
        symlink(
            format!("{ROOT}/tests/cli/support/await"),
            machine.path("await"),
        )
        .unwrap();
        machine.without("libdcgm.so.3").without("libdcgm.so.2")
    }

    pub fn without_driver() -> Self {
        LIBRARIES.into_iter().fold(Self::new("h100"), Self::without)
    }

    /// An empty file fails to load, and hides any real library of that name.
    pub fn without(self, library: &str) -> Self {
        drop(fs::remove_file(self.path(library)));
        self.file(library, "")
    }

    /// Renames functions in a copy of the library, as if the driver were older.
    pub fn lacking(self, symbols: &[&str]) -> Self {
        let mut bytes = fs::read(Self::fake_library()).unwrap();
        for symbol in symbols {
            let name = format!("{symbol}\0");
            let at = bytes
                .windows(name.len())
                .position(|window| window == name.as_bytes());
            bytes[at.unwrap()] = b'_';
        }
        for library in LIBRARIES {
            fs::remove_file(self.path(library)).unwrap();
            symlink("old.so", self.path(library)).unwrap();
        }
        self.file("old.so", bytes)
    }

    /// Gives it nvidia-cuda-mps-control.
    pub fn with_mps(self) -> Self {
        symlink(
            format!("{ROOT}/tests/fake-driver/mps-control"),
            self.path("nvidia-cuda-mps-control"),
        )
        .unwrap();
        self
    }

    /// Gives it the command `job`, whose copies slow each other on GPU 0, and a folder `tmp` for TMPDIR.
    pub fn with_jobs(self) -> Self {
        symlink(format!("{ROOT}/tests/fake-driver/job"), self.path("job")).unwrap();
        fs::create_dir(self.path("tmp")).unwrap();
        // A claim is on a UUID, and holds for the whole host.
        let serial = fastrand::u32(1..);
        self.with(&format!("machine serial={serial}\n0 active=jobs"))
    }

    pub fn with(self, line: &str) -> Self {
        self.set(line);
        self
    }

    /// Adds a line to the profile. Running tools see it at their next call.
    pub fn set(&self, line: &str) {
        let mut profile = File::options()
            .append(true)
            .open(self.path("profile"))
            .unwrap();
        profile.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The driver calls since this was last asked, as lines of `FUNCTION SUBJECT`.
    pub fn calls(&self) -> String {
        let calls = self.read("calls");
        drop(fs::remove_file(self.path("calls")));
        calls
    }

    /// Runs a line of bash, with `pipefail`.
    pub fn run(&self, script: &str) -> Outcome {
        self.start(script).finish()
    }

    pub fn feed(&self, input: impl AsRef<[u8]>, script: &str) -> Outcome {
        fs::write(self.path("input"), input).unwrap();
        self.run(&format!("cat input | {script}"))
    }

    /// For signals to reach a tool, the script must be that one command.
    pub fn start(&self, script: &str) -> Live {
        let binaries = Path::new(env!("CARGO_BIN_EXE_sm-active")).parent().unwrap();
        let mut command = Command::new("env");
        command
            .args([
                "--default-signal",
                "bash",
                "--norc",
                "-o",
                "pipefail",
                "-c",
                script,
            ])
            .current_dir(self.0.path())
            .env_clear()
            .env(
                "PATH",
                format!(
                    "{}:{}:{}:/usr/sbin",
                    binaries.display(),
                    self.0.path().display(),
                    std::env::var("PATH").unwrap()
                ),
            )
            .env("LD_LIBRARY_PATH", self.0.path())
            .env("ROOT", ROOT);
        Live::start(script, command)
    }
}
