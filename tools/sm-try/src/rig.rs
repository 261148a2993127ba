//! The GPU that the trials run on, and the ways in which it can be shared.

use std::fs;
use std::path::Path;
use std::time::Duration;

use gputools_core::card::{Label, Model};
use gputools_core::units::Bytes;
use gputools_core::{Error, Key, Keys, Result, os};
use gputools_gpu::activity::{Meter, Plan, Source};
use gputools_gpu::{Gpu, task};
use gputools_run::{Cap, Claim, Daemon, FileGuard, MOST_COPIES, TempFolder, Variables, is_full};

use crate::options::{Method, Options};
use crate::setup::{Setup, Sms, Way};

pub const OTHER_METHODS: &str = "give --rate or --latency for a number that the command prints, or --time if it does a fixed amount of work";

pub struct Rig<'a> {
    pub options: &'a Options,
    pub gpu: Gpu,
    pub meter: Meter,
    pub sms: Sms,
    pub free_memory: Option<Bytes>,
    pub guard: FileGuard,
    pub folder: TempFolder,
    /// How many processes the compute mode admits, outside MPS.
    most_holders: usize,
    _claim: Claim,
}

fn plan(options: &Options, gpu: &Gpu) -> Plan {
    let busy = Keys::of(&[Key::Busy]);
    let mut plan = Plan::new(busy, options.dcgm.clone(), options.common.timeout);
    match (&options.job.method, gpu.label()) {
        // The counters check a rate, and their `busy` does not lag as utilization does.
        (Method::Counters | Method::Rate(_) | Method::Time, _) => {
            plan.keys = busy | Keys::of(&[Key::Tensor, Key::Fp32, Key::Fp64, Key::Clock])
        }
        (_, Label::Whole(_)) => plan.source = Some(Source::Sensors),
        // A MIG device has no utilization but that of its counters.
        _ => {}
    }
    plan
}

/// A job whose output cannot be written fails, or loses its numbers, through no fault of its own.
fn check_room(temp: &TempFolder, output: Option<&Path>) -> Result<()> {
    match output {
        _ if is_full(temp.path()) => Err(Error::failed(format!(
            "TMPDIR is full; make room in {}, or set TMPDIR to another folder",
            os::temp_folder().display()
        ))),
        Some(folder) if is_full(folder) => Err(Error::failed(format!(
            "--output {}: its disk is full",
            folder.display()
        ))),
        _ => Ok(()),
    }
}

impl<'a> Rig<'a> {
    pub fn open(options: &'a Options) -> Result<Self> {
        let timeout = options.common.timeout;
        let (offer, claim) = gputools_run::take_alone(&options.common.gpus, timeout)?;
        let (gpu, label) = (offer.gpu.clone(), offer.gpu.label());
        let about = |error: Error| error.about(format_args!("GPU {label}"));
        gputools_run::shown([&gpu], options.by_number).map_err(about)?;
        let count = move || {
            Ok(Sms {
                all: gpu.sms()?,
                least: gpu.least_mps_sms()?,
            })
        };
        let sms = task::within(timeout, count).map_err(about)?;
        let list = label.to_string().parse().map_err(Error::failed)?;
        let mut meter = Meter::open(&list, &plan(options, &offer.gpu))?;
        if matches!(options.job.method, Method::Counters) {
            let end = meter.tick(&[])?.end;
            let rows = meter.cut(end);
            if !rows.iter().any(|row| row.source.is_some()) {
                let lack = rows.iter().find_map(|row| row.lack.as_ref());
                let lack = lack.map_or(String::new(), |lack| format!(" ({lack})"));
                return Err(about(Error::failed(format!(
                    "it has no counters to tell a job's speed{lack}; {OTHER_METHODS}"
                ))));
            }
        }
        let folder = TempFolder::new()?;
        check_room(&folder, None)?;
        let guard = FileGuard::new(&options.writable, folder.path())?;
        if let Some(folder) = &options.output {
            fs::create_dir_all(folder).map_err(|error| Error::io(folder.display(), &error))?;
        }
        Ok(Self {
            options,
            meter,
            sms,
            guard,
            folder,
            free_memory: offer.memory.free,
            most_holders: offer.room,
            gpu: offer.gpu,
            _claim: claim,
        })
    }

    pub fn check_room(&self) -> Result<()> {
        check_room(&self.folder, self.options.output.as_deref())
    }

    pub fn is_answered(&self) -> bool {
        /// Many copies that make or free their contexts at once hold the driver up for seconds.
        const PATIENCE: Duration = Duration::from_secs(20);
        self.meter
            .is_answered_within(PATIENCE.min(self.options.common.timeout))
    }

    /// The ways to try. A way that the user has named must be possible here, while a default way is just left out.
    pub fn possible_ways(&self) -> Result<Vec<Way>> {
        let named = self.options.ways.as_deref();
        let (mut ways, mut mps) = (Vec::new(), None);
        let usual = self
            .options
            .neighbour
            .as_ref()
            .map_or(&Way::USUAL, |_| &Way::BESIDE);
        for &way in named.unwrap_or(usual) {
            let check = match way {
                Way::Timeslice if self.most_holders == 1 => Err(Error::unavailable(
                    "the GPU is in exclusive mode, and admits one process",
                )),
                Way::Timeslice => Ok(()),
                _ => self.setups(way).and_then(|_| {
                    let start = || {
                        self.start_mps(&mut Setup::even(Way::MpsOpen, 1, self.sms))
                            .map(drop)
                    };
                    mps.get_or_insert_with(start).clone()
                }),
            };
            match check.map_err(|error| error.about(format_args!("cannot try {}", way.name()))) {
                Ok(()) => {
                    self.tell_untried(way)?;
                    ways.push(way);
                }
                Err(error) if named.is_some() => return Err(error),
                Err(error) => os::warn(error),
            }
        }
        Some(ways)
            .filter(|ways| !ways.is_empty())
            .ok_or_else(|| Error::unavailable("this GPU cannot be shared in any way"))
    }

    fn tell_untried(&self, way: Way) -> Result<()> {
        let setups = self.setups(way)?;
        for copies in self.options.copies.iter().flatten() {
            if setups.iter().all(|setup| setup.copies != *copies) {
                os::warn(format_args!(
                    "cannot try {} with {copies} copies: it has no such part",
                    way.name()
                ));
            }
        }
        Ok(())
    }

    /// The trials that a way allows, from the fewest copies up, or from the neighbour's greatest cap down.
    pub fn setups(&self, way: Way) -> Result<Vec<Setup>> {
        const USUAL_CAPS: [u32; 4] = [100, 75, 50, 25];
        let usual: Vec<u32> = (2..=MOST_COPIES).collect();
        let counts = self.options.copies.as_ref().unwrap_or(&usual);
        let (Sms { all, least }, caps) = (self.sms, self.options.caps.as_deref());
        let mut setups: Vec<Setup> = match (way, &self.options.neighbour) {
            (Way::Mig, _) => self.profiles(counts)?,
            (Way::Mps, Some(_)) => caps
                .unwrap_or(&USUAL_CAPS)
                .iter()
                .map(|&cap| Setup::beside(way, cap, self.sms))
                .collect(),
            (_, Some(_)) => vec![Setup::beside(way, 100, self.sms)],
            (_, None) => counts
                .iter()
                .map(|&copies| Setup::even(way, copies, self.sms))
                .collect(),
        };
        setups.retain(|setup| match way {
            Way::Mps => all / setup.copies >= least,
            _ => setup.sms >= least || !way.needs_mps(),
        });
        if setups.is_empty() {
            return Err(Error::unavailable(format!(
                "MPS gives a copy no fewer than {least} of the {all} SMs"
            )));
        }
        Ok(setups)
    }

    fn profiles(&self, counts: &[u32]) -> Result<Vec<Setup>> {
        let gpu = self.gpu.clone();
        let Model { profiles, .. } =
            task::within(self.options.common.timeout, move || gpu.model())?;
        let mut setups: Vec<Setup> = profiles.iter().map(Setup::of_profile).collect();
        setups.sort_by_key(|setup| (setup.copies, u32::MAX - setup.sms));
        let mut instances = Vec::from_iter(setups.iter().map(|setup| setup.copies.to_string()));
        instances.dedup();
        setups.retain(|setup| counts.contains(&setup.copies));
        match (instances.is_empty(), setups.is_empty()) {
            (true, _) => Err(Error::unavailable("no MIG profile is known for this GPU")),
            (_, true) => Err(Error::usage(format!(
                "--copies: its profiles have {} instances",
                instances.join(", ")
            ))),
            _ => Ok(setups),
        }
    }

    /// Starts a daemon with the cap of `setup`, whose SMs become those that CUDA really gives.
    fn start_mps(&self, setup: &mut Setup) -> Result<Daemon> {
        let cap = Cap::new(&self.gpu, self.sms.all, setup.sms, setup.memory)?;
        let daemon = Daemon::start(&cap, self.options.common.timeout)?;
        setup.sms = daemon.prove(&cap)?;
        if let Some(share) = setup.neighbour.filter(|share| share.sms < setup.sms) {
            daemon.prove(&Cap::new(&self.gpu, self.sms.all, share.sms, None)?)?;
        }
        Ok(daemon)
    }

    /// The daemon that a trial needs, if any, and the variables that give a copy its share.
    pub fn prepare(&self, setup: &mut Setup) -> Result<(Option<Daemon>, Variables)> {
        let by_number = self.options.by_number;
        if !setup.way.needs_mps() {
            let shown = gputools_run::shown([&self.gpu], by_number)?;
            return Ok((None, [gputools_run::outside_mps(), shown].concat()));
        }
        let daemon = self.start_mps(setup)?;
        let mut variables = daemon.variables();
        if by_number {
            variables.extend(gputools_run::shown_by_daemon());
        }
        Ok((Some(daemon), variables))
    }
}
