//! The MIG profiles of a card, which newer drivers tell also with MIG off.

use gputools_core::Result;
use gputools_core::card::Profile;
use gputools_core::units::Bytes;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings as sys;

use super::{Device, optional};

impl Device {
    /// The card's MIG profiles, without those that differ only in their media engines or graphics, such
    /// as `1g.10gb+me`.
    pub fn profiles(&self) -> Result<Vec<Profile>> {
        let numbers = 0..sys::NVML_GPU_INSTANCE_PROFILE_COUNT;
        let all = numbers.filter_map(|number| optional(self.profile(number)).transpose());
        let mut profiles = all.collect::<Result<Vec<_>>>()?;
        profiles.retain(|profile| {
            !profile.name.contains(['+', '-']) && profile.sms > 0 && profile.instances > 0
        });
        profiles.sort_by_key(|profile| (profile.sms, profile.memory));
        Ok(profiles)
    }

    fn profile(&self, number: u32) -> Result<Profile, NvmlError> {
        let lib = self.board.nvml().lib();
        let get = nvml_sym(lib.nvmlDeviceGetGpuInstanceProfileInfoV.as_ref())?;
        // SAFETY: the handle is NVML's own, and the struct holds only integers and has its version.
        let info = unsafe {
            let mut info: sys::nvmlGpuInstanceProfileInfo_v2_t = std::mem::zeroed();
            info.version = size_of_val(&info) as u32 | 2 << 24;
            nvml_try(get(self.board.handle(), number, &mut info))?;
            info
        };
        let bytes = info
            .name
            .map(|letter| u8::from_ne_bytes(letter.to_ne_bytes()));
        let bytes = bytes.into_iter().take_while(|&byte| byte != 0);
        let name: String = bytes.map(char::from).collect();
        Ok(Profile {
            name: name.trim_start_matches("MIG ").into(),
            instances: info.instanceCount,
            sms: info.multiprocessorCount,
            memory: Bytes(info.memorySizeMB.saturating_mul(1 << 20)),
        })
    }
}
