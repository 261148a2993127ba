//! The GPU that the trials run on, and the ways in which it can be shared.

use std::fs;

use gputools_core::card::{Label, Model};
use gputools_core::units::Bytes;
use gputools_core::{Error, Key, Keys, Result, os};
use gputools_gpu::activity::{Meter, Plan, Source};
use gputools_gpu::{Gpu, task};
use gputools_run::{Cap, Claim, Daemon, MOST_COPIES, Variables};

use crate::options::{Method, Options};
use crate::setup::{Setup, Way};

pub const OTHER_METHODS: &str = "give --rate or --latency for a number that the command prints, or --time if it does a fixed amount of work";

pub struct Rig<'a> {
    pub options: &'a Options,
    pub gpu: Gpu,
    pub meter: Meter,
    pub sms: u32,
    pub free_memory: Option<Bytes>,
    least_mps_sms: u32,
    /// How many processes the compute mode admits, outside MPS.
    most_holders: usize,
    _claim: Claim,
}

fn plan(options: &Options, gpu: &Gpu) -> Plan {
    let busy = Keys::of(&[Key::Busy]);
    let mut plan = Plan::new(busy, options.dcgm.clone(), options.common.timeout);
    match (&options.method, gpu.label()) {
        (Method::Counters, _) => {
            plan.keys = busy | Keys::of(&[Key::Tensor, Key::Fp32, Key::Fp64, Key::Clock])
        }
        (_, Label::Whole(_)) => plan.source = Some(Source::Sensors),
        // A MIG device has no utilization but that of its counters.
        _ => {}
    }
    plan
}

impl<'a> Rig<'a> {
    pub fn open(options: &'a Options) -> Result<Self> {
        let timeout = options.common.timeout;
        let (offer, claim) = gputools_run::take_alone(&options.common.gpus, timeout)?;
        let (gpu, label) = (offer.gpu.clone(), offer.gpu.label());
        let about = |error: Error| error.about(format_args!("GPU {label}"));
        gputools_run::shown([&gpu], options.by_number).map_err(about)?;
        let (sms, least_mps_sms) =
            task::within(timeout, move || Ok((gpu.sms()?, gpu.least_mps_sms()?))).map_err(about)?;
        let list = label.to_string().parse().map_err(Error::failed)?;
        let mut meter = Meter::open(&list, &plan(options, &offer.gpu))?;
        if matches!(options.method, Method::Counters) {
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
        if let Some(folder) = &options.output {
            fs::create_dir_all(folder).map_err(|error| Error::io(folder.display(), &error))?;
        }
        Ok(Self {
            options,
            meter,
            sms,
            least_mps_sms,
            free_memory: offer.memory.free,
            most_holders: offer.room,
            gpu: offer.gpu,
            _claim: claim,
        })
    }

    /// The ways to try. A way that the user has named must be possible here, while a default way is just left out.
    pub fn possible_ways(&self) -> Result<Vec<Way>> {
        let named = self.options.ways.as_deref();
        let (mut ways, mut mps) = (Vec::new(), None);
        for &way in named.unwrap_or(&Way::USUAL) {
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
                    "cannot try {} with {copies} copies: it has no such share",
                    way.name()
                ));
            }
        }
        Ok(())
    }

    /// The trials that a way allows, from the fewest copies up.
    pub fn setups(&self, way: Way) -> Result<Vec<Setup>> {
        let usual: Vec<u32> = (2..=MOST_COPIES).collect();
        let counts = self.options.copies.as_ref().unwrap_or(&usual);
        let mut setups: Vec<Setup> = match way {
            Way::Mig => self.profiles(counts)?,
            _ => counts
                .iter()
                .map(|&copies| Setup::even(way, copies, self.sms))
                .collect(),
        };
        setups.retain(|setup| setup.sms >= self.least_mps_sms || !way.needs_mps());
        if setups.is_empty() {
            return Err(Error::unavailable(format!(
                "MPS gives a copy no fewer than {} of the {} SMs",
                self.least_mps_sms, self.sms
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
        let cap = Cap::new(&self.gpu, self.sms, setup.sms, setup.memory)?;
        let daemon = Daemon::start(&cap, self.options.common.timeout)?;
        setup.sms = daemon.prove(&cap)?;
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
