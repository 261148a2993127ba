//! What each client of an MPS daemon may use, and the variables that tell MPS so.

use gputools_core::card::Label;
use gputools_core::units::Bytes;
use gputools_core::{Error, Result};
use gputools_gpu::{Gpu, MPS_FOLDER, NO_MPS_FOLDER, VISIBLE_DEVICES};

use super::Variables;

pub const MPS_SM_LIMIT: &str = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";
pub const MPS_MEMORY_LIMIT: &str = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT";
/// At 1, a client's kernels give way to those of the others.
pub const MPS_PRIORITY: &str = "CUDA_MPS_CLIENT_PRIORITY";

/// No more copies of a job are estimated or tried, unless the user asks for them.
pub const MOST_COPIES: u32 = 16;

/// What a client of MPS gets under a limit of whole percents, which is all that Slurm and Kubernetes give.
#[derive(Clone, Copy)]
pub struct MpsShare {
    pub percent: u32,
    pub sms: u32,
}

impl MpsShare {
    /// MPS gives no fewer than `least_sms`.
    pub fn new(percent: u32, all_sms: u32, least_sms: u32) -> Self {
        let sms = Cap::rounded(all_sms.saturating_mul(percent) / 100, all_sms);
        Self {
            sms: sms.max(least_sms.min(all_sms)),
            percent,
        }
    }

    /// The share of each of several copies.
    pub fn even(copies: u32, all_sms: u32, least_sms: u32) -> Self {
        Self::new(100 / copies.max(1), all_sms, least_sms)
    }
}

fn numbered(numbers: String) -> Variables {
    vec![
        (VISIBLE_DEVICES, numbers.into()),
        ("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into()),
    ]
}

/// The variables that name the GPU of a [`Daemon`](crate::Daemon) by number. A daemon numbers its GPUs anew.
pub fn shown_by_daemon() -> Variables {
    numbered("0".into())
}

/// The variables that show CUDA only these GPUs: by their UUIDs, or by nvidia-smi's numbers.
pub fn shown<'a>(gpus: impl IntoIterator<Item = &'a Gpu>, by_number: bool) -> Result<Variables> {
    let name = |gpu: &Gpu| match (gpu.label(), gpu.uuid()) {
        (Label::Whole(number), _) if by_number => Ok(number.to_string()),
        _ if by_number => Err(Error::usage("--numbers: a MIG device has no number")),
        (_, Some(uuid)) => Ok(uuid.to_string()),
        (_, None) => Err(Error::unavailable("it has no UUID to name it by")),
    };
    let names = gpus.into_iter().map(name).collect::<Result<Vec<_>>>()?;
    Ok(match by_number {
        true => numbered(names.join(",")),
        false => vec![(VISIBLE_DEVICES, names.join(",").into())],
    })
}

/// The variables that keep a process away from any MPS daemon of this machine.
pub fn outside_mps() -> Variables {
    vec![(MPS_FOLDER, NO_MPS_FOLDER.into())]
}

pub struct Cap {
    shown: Variables,
    pub all_sms: u32,
    /// The SMs that were asked for, which MPS may round down.
    pub asked_sms: u32,
    pub memory: Option<Bytes>,
}

impl Cap {
    pub fn new(gpu: &Gpu, all_sms: u32, asked_sms: u32, memory: Option<Bytes>) -> Result<Self> {
        Ok(Self {
            shown: shown([gpu], false)?,
            memory: memory.map(|memory| Bytes(memory.0 >> 20 << 20)),
            all_sms,
            asked_sms,
        })
    }

    /// MPS rounds a share down to an even count.
    pub fn rounded(sms: u32, all_sms: u32) -> u32 {
        if sms < all_sms { sms / 2 * 2 } else { all_sms }
    }

    /// The variables that set the cap. The daemon gets them too, so that the cap holds for a process that has dropped its own.
    pub(super) fn variables(&self) -> Variables {
        // Half an SM is added, so that MPS does not round an exact count down to the next even one.
        let sms = f64::from(Self::rounded(self.asked_sms, self.all_sms)) + 0.5;
        let percent = (100.0 * sms / f64::from(self.all_sms)).min(100.0);
        let mut variables = self.shown.clone();
        variables.push((MPS_SM_LIMIT, format!("{percent:.3}").into()));
        if let Some(memory) = self.memory {
            variables.push((MPS_MEMORY_LIMIT, format!("0={}M", memory.0 >> 20).into()));
        }
        variables
    }
}
