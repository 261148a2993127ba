//! What the names of keys, columns, labels and metrics mean, in any layout.

use crate::text::number::is_digits;

/// What a column can mean. All others are passed through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Time,
    Host,
    Gpu,
    Uuid,
    Window,
    Sms,
    Active,
    Effective,
    Event,
    Vgpu,
    GpuInstance,
    ComputeInstance,
    /// The name of what the record measures.
    Metric,
    Busy,
    Tensor,
    Dram,
    MemoryUsed,
    MemoryTotal,
    MemoryFree,
    Power,
}

const PERCENT: f64 = 0.01;
const MIB: f64 = 1_048_576.0;

/// Each role's own name, and other programs' with the better first. Those are spelt as [`squeezed`] does, with or
/// without the start of DCGM's long names. A letter behind one gives its unit: `%` percent, `M` MiB, `W` milliwatts,
/// `R` a ratio although the name says percent, and `?` that the name is known only where it does say percent.
#[rustfmt::skip]
const TABLE: [(Role, &str, &[&str]); 20] = [
    (Role::Time, "time", &["time", "timestamp", "ts", "datetime", "timestamputc", "timeutc", "epoch", "unixtime", "epochtime", "walltime", "date"]),
    (Role::Host, "host", &["host", "hostname", "node", "nodename", "kubernetesnode", "machine", "server", "instance"]),
    (Role::Gpu, "gpu", &["gpu", "gpuid", "gpuindex", "gpuidx", "gpunum", "gpunumber", "deviceid", "deviceindex", "entityid", "entity", "minornumber", "device", "card", "index"]),
    (Role::Uuid, "uuid", &["uuid", "gpuuuid", "deviceuuid", "miguuid"]),
    (Role::Window, "window", &[]),
    (Role::Sms, "sms", &["smcount", "numsms", "multiprocessorcount", "gputoolssmcount"]),
    (Role::Active, "active", &["active", "smactive", "smact", "smactivity", "smactiveratio", "smutilratio", "gputoolssmactiveratio", "nvidiagpusmutilR"]),
    (Role::Effective, "effective", &[]),
    (Role::Event, "event", &[]),
    (Role::Vgpu, "vgpu", &["vgpuid"]),
    (Role::GpuInstance, "gpu_i_id", &["gpuiid", "giid", "gpuinstanceid"]),
    (Role::ComputeInstance, "gpu_c_id", &["gpucid", "ciid", "computeinstanceid"]),
    (Role::Metric, "__name__", &[]),
    (Role::Busy, "busy", &["busy", "grengineactive", "gract", "grengineutilratio", "gputoolsbusyratio", "nvidiagpugraphicsutilR", "dcgmfidevgpuutil%", "dcgmfidevgpuutilratio",
        "gputl%", "utilizationgpu%", "nvidiagpudutycycle%", "nvidiasmiutilizationgpuratio", "gpuutil?", "gpuutilization?", "utilization?"]),
    (Role::Tensor, "tensor", &["tensor", "tensoractive", "pipetensoractive", "tenso", "tensorutilratio", "mmaact%", "gputoolstensorratio", "nvidiagpuanytensorutilR", "slurmjobtensorgpu%"]),
    (Role::Dram, "dram", &["dram", "dramactive", "drama", "dramutilratio", "dramutil%", "gputoolsdramratio", "nvidiagpudrambwutilR"]),
    (Role::MemoryUsed, "memory_used", &["memoryusedbytes", "memoryusedmibM", "fbusedM", "fbusdM", "fbM", "fbusedbytes", "memoryallocatedbytes",
        "gputoolsmemoryusedbytes", "nvidiagpumemoryusedbytes", "nvidiasmimemoryusedbytes", "slurmjobmemoryusagegpu"]),
    (Role::MemoryTotal, "memory_total", &["memorytotalbytes", "memorytotalmibM", "fbtotalM", "fbttlM", "fbcapacitybytes",
        "gputoolsmemorytotalbytes", "nvidiagpumemorytotalbytes", "nvidiasmimemorytotalbytes", "slurmjobmemorytotalgpu"]),
    (Role::MemoryFree, "memory_free", &["memoryfreemibM", "fbfreeM", "fbfreM", "fbfreebytes"]),
    (Role::Power, "power", &["dcgmfidevpowerusage", "boardpowerwatts", "powerdraww", "powerdrawaveragew", "powerdrawinstantw", "powerwatts", "pwr",
        "gputoolspowerwatts", "nvidiagpupowerusagemilliwattsW", "nvidiasmipowerdrawwatts", "slurmjobpowergpuW"]),
];

pub(crate) const ROLES: usize = TABLE.len();

/// Whether a key tells who holds a GPU, and not which GPU it is. Exporters put `hpc_`, `exported_` and the like in front.
pub fn is_holder_key(name: &str) -> bool {
    #[rustfmt::skip]
    const KEYS: [&str; 13] = ["user", "userid", "job", "jobid", "slurmjobid", "array", "account", "pod", "namespace", "container", "processes", "allocated", "others"];
    name.split('_').any(|word| KEYS.contains(&word))
}

impl Role {
    pub fn name(self) -> &'static str {
        TABLE.get(self as usize).map_or("", |&(_, name, _)| name)
    }

    /// The role that has this as its own name, in any letter case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let mut roles = TABLE.iter();
        roles
            .find(|(_, own, _)| own.eq_ignore_ascii_case(name))
            .map(|&(role, ..)| role)
    }

    /// Whether it is a metric other than `active`.
    pub(crate) fn is_lesser(self) -> bool {
        self as usize >= Self::Busy as usize
    }

    /// Whether its values are shares from 0 to 1.
    pub(crate) fn is_ratio(self) -> bool {
        matches!(self, Self::Active | Self::Busy | Self::Tensor | Self::Dram)
    }

    /// Of the keys that are written anew from a [`Reading`](crate::Reading), the one with this name.
    pub fn of_key(name: &str) -> Option<Self> {
        Self::named(name).filter(|&role| role as usize <= Self::Event as usize)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Meaning {
    pub role: Role,
    /// The factor from the column's unit to ours.
    pub scale: f64,
    /// Of two columns with one role, that with the lower rank is read.
    pub rank: usize,
    /// Whether the column's name says that a time with no zone is in UTC.
    pub is_utc: bool,
}

impl Meaning {
    /// Under a name that only usually means this, a value that does not fit is no fault.
    pub fn is_certain(self) -> bool {
        self.rank <= 1
    }
}

/// The usual names, and those that the user has added.
#[derive(Clone, Default)]
pub struct Names {
    /// A role, its column, and whether that is in percent.
    mapped: Vec<(Role, String, bool)>,
    /// Whether the tool takes readings that have only utilization, and wants the series of a GPU joined.
    pub(crate) accepts_utilization: bool,
}

impl Names {
    /// Adds `KEY=COLUMN`, with a `%` behind a column of percentages. With no
    /// column, only the key's own name has that meaning.
    pub fn with(mut self, text: &str) -> Result<Self, String> {
        let mappable = |role: &Role| !matches!(role, Role::Effective | Role::Event | Role::Metric);
        let (key, column) = text.split_once('=').ok_or("not KEY=COLUMN")?;
        let role = Role::named(key.trim()).filter(mappable).ok_or_else(|| {
            let roles = TABLE.iter().map(|&(role, ..)| role).filter(mappable);
            format!(
                "choose a key from {}",
                roles.map(Role::name).collect::<Vec<_>>().join(", ")
            )
        })?;
        self.mapped.push((
            role,
            column.trim().trim_end_matches('%').into(),
            column.ends_with('%'),
        ));
        Ok(self)
    }

    pub(crate) fn maps(&self, role: Role) -> bool {
        self.mapped.iter().any(|&(mapped, ..)| mapped == role)
    }

    /// The role, the unit and the GPU's number of a column that fits a `--map` with a `*` in it.
    pub(crate) fn starred<'a>(&self, name: &'a str) -> Option<(Meaning, &'a str)> {
        self.mapped.iter().find_map(|(role, pattern, is_percent)| {
            let (before, after) = pattern.split_once('*')?;
            let (start, rest) = name.split_at_checked(before.len())?;
            let (number, end) = rest.split_at_checked(rest.len().checked_sub(after.len())?)?;
            let fits = start.eq_ignore_ascii_case(before)
                && end.eq_ignore_ascii_case(after)
                && is_digits(number);
            let scale = if *is_percent || name.contains('%') {
                PERCENT
            } else {
                1.0
            };
            fits.then_some((
                Meaning {
                    role: *role,
                    scale,
                    rank: 0,
                    is_utc: false,
                },
                number,
            ))
        })
    }

    /// Whether the user has said that no other column means this.
    pub(crate) fn denies(&self, role: Role) -> bool {
        self.mapped
            .iter()
            .any(|(mapped, column, _)| *mapped == role && column.is_empty())
    }

    /// Whether utilization makes a reading of a record with these keys. One with a `mean` is another tool's summary.
    pub(crate) fn takes_busy<'a>(&self, mut keys: impl Iterator<Item = &'a str>) -> bool {
        self.accepts_utilization && keys.all(|key| key != "mean")
    }

    pub(crate) fn is_activity(&self, metric: &str) -> bool {
        let role = |names: &Self| names.meaning(metric).map(|meaning| meaning.role);
        role(self).or_else(|| role(&Self::default())) == Some(Role::Active)
    }

    pub(crate) fn meaning(&self, name: &str) -> Option<Meaning> {
        let in_percent = name.contains('%');
        let is_utc = name
            .as_bytes()
            .windows(3)
            .any(|part| part.eq_ignore_ascii_case(b"utc"));
        let is_it = |column: &str| {
            !column.is_empty() && column.eq_ignore_ascii_case(name.trim_end_matches('%'))
        };
        if let Some(&(role, _, percent)) = self.mapped.iter().find(|(_, column, _)| is_it(column)) {
            let usual = Self::default()
                .meaning(name)
                .filter(|usual| usual.role == role);
            let scale = if percent || in_percent {
                PERCENT
            } else {
                usual.map_or(1.0, |usual| usual.scale)
            };
            return Some(Meaning {
                role,
                scale,
                rank: 0,
                is_utc,
            });
        }
        if let Some(role) = Role::named(name) {
            return Some(Meaning {
                role,
                scale: 1.0,
                rank: 1,
                is_utc,
            });
        }
        let name = squeezed(name)?;
        let (whole, in_percent) =
            without(&name, &["percent", "pct"]).map_or((&*name, in_percent), |name| (name, true));
        let starts = ["dcgmfiprof", "dcgmfidev", "dcgm", "prof"];
        let name = starts
            .iter()
            .find_map(|start| whole.strip_prefix(start))
            .unwrap_or(whole);
        let of_time = without(name, &["ms", "us", "ns", "s", "sec", "unix", "iso"]);
        let initials = [name, whole].map(|name| name.bytes().next().unwrap_or(0));
        TABLE
            .iter()
            .filter(|&&(role, ..)| !self.maps(role))
            .find_map(|&(role, _, others)| {
                let fits = |other: &&str| {
                    // Each cell of an unknown line is tried as a name, so most must fail quickly.
                    if !matches!(*other.as_bytes(), [first, ..] if first == initials[0] || first == initials[1]) {
                        return false;
                    }
                    let bare = other.trim_end_matches(['%', 'M', 'W', 'R', '?']);
                    (bare == name || bare == whole) && (in_percent || !other.ends_with('?'))
                        || role == Role::Time && of_time == Some(other)
                };
                let (rank, other) = others.iter().enumerate().find(|(_, other)| fits(other))?;
                let scale = match other.as_bytes().last() {
                    // Such as DCGM_FI_DEV_FB_USED_PERCENT, which is no size.
                    _ if in_percent && role.is_lesser() && !role.is_ratio() => return None,
                    Some(b'M') => MIB,
                    Some(b'W') => 0.001,
                    Some(b'R') => 1.0,
                    last if in_percent || last == Some(&b'%') => PERCENT,
                    _ => 1.0,
                };
                Some(Meaning {
                    role,
                    scale,
                    rank: rank + 2,
                    is_utc,
                })
            })
    }
}

fn without<'a>(name: &'a str, endings: &[&str]) -> Option<&'a str> {
    endings.iter().find_map(|ending| name.strip_suffix(ending))
}

/// Letters and digits alone, in lower case.
fn squeezed(name: &str) -> Option<String> {
    const LONGEST: usize = 60;
    let letters = (name.len() <= LONGEST).then(|| name.chars().filter(|c| c.is_alphanumeric()))?;
    Some(letters.map(|c| c.to_ascii_lowercase()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_the_order_of_the_roles() {
        assert!(
            TABLE
                .iter()
                .enumerate()
                .all(|(index, row)| row.0 as usize == index)
        );
    }
}
