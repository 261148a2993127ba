//! Black-box tests of the shipped binaries. A case is a shell command on a
//! fake machine, and what it must print. Those marked `ignore` need other programs.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]

mod agreement;
mod allocations;
mod conventions;
mod dcgm;
mod differential;
mod faults;
mod figures;
mod fleet;
mod gpu_allocate;
mod gpu_idle;
mod gpu_info;
mod gpu_pick;
mod gpu_ps;
mod job_control;
mod long_runs;
mod manual;
mod mig;
mod monthly;
mod mps;
mod namespaces;
mod naming;
mod odd_drivers;
mod old_cards;
mod recipes;
mod released;
mod sites;
mod slurm;
mod sm_active;
mod sm_count;
mod sm_effective;
mod sm_fit;
mod sm_fit_runs;
mod sm_limit;
mod sm_load;
mod sm_report;
mod sm_time;
mod sm_time_causes;
mod sm_top;
mod sm_try;
mod support;
mod unattended;
mod weighing;
mod wrapping;
