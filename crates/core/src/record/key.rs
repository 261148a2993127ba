//! The keys of a reading. One table gives each its names, its unit and its role, for sm-active, which
//! writes them, and for the tools that read them.

use std::ops::{BitAnd, BitOr};

use Role::*;
use Written::*;

use crate::record::Unit::{self, *};

/// What a key tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// When a reading was taken, and of which GPU.
    Place,
    /// A fact of the card that does not change.
    Fact,
    /// A figure that only the GPU's performance counters give.
    Counter,
    /// A figure that every card gives.
    Sensor,
    /// How many have the GPU.
    HolderCount,
    /// The names of those who hold the GPU, between commas.
    Holder,
    /// What a scheduler's allocations tell of the holders, in such a list.
    Allocation,
    /// What Kubernetes tells of the holders, in such a list.
    Workload,
    /// Those of the holders whose processes slept, in such a list.
    Sleeper,
    Other,
}

/// Whether sm-active writes a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Written {
    ByDefault,
    OnRequest,
    Never,
}

pub struct KeyRow {
    pub name: &'static str,
    pub unit: Unit,
    pub role: Role,
    pub written: Written,
    pub help: &'static str,
    /// Other programs' names for it, with the better first. They have only lower-case letters and digits,
    /// with or without the start of DCGM's long names. A sign behind a name gives its unit: `%` percent,
    /// `M` MiB, `W` milliwatts, and `R` a ratio although the name says percent. `?` marks a name that
    /// tells no unit, so that one must stand at its end or in the cell.
    pub other_names: &'static [&'static str],
}

macro_rules! keys {
    ($($key:ident: $name:literal, $unit:expr, $role:ident, $written:ident, $help:literal, $others:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Key { $($key),* }

        impl Key {
            pub const ALL: &[Self] = &[$(Self::$key),*];

            #[inline]
            pub const fn row(self) -> &'static KeyRow {
                match self {$(
                    Self::$key => &KeyRow { name: $name, unit: $unit, role: $role, written: $written, help: $help, other_names: &$others },
                )*}
            }
        }
    };
}

// sm-active writes its keys in this order.
keys! {
    Time: "time", Time, Place, ByDefault, "when the window ended",
        ["time", "timestamp", "ts", "datetime", "timestamputc", "timeutc", "epoch", "unixtime", "epochtime", "walltime", "date"];
    Host: "host", Text, Place, ByDefault, "the machine's name",
        ["host", "hostname", "node", "nodename", "kubernetesnode", "machine", "server", "machineid", "machinename", "hostid", "nodeid", "servername", "instance"];
    Gpu: "gpu", Text, Place, ByDefault, "the GPU's number, as in nvidia-smi",
        ["gpu", "gpuid", "gpuindex", "gpuidx", "gpunum", "gpunumber", "deviceid", "deviceindex", "entityid", "entity", "minornumber", "device", "card", "index", "pcibusid", "gpubusid", "busid"];
    Window: "window", Seconds, Place, ByDefault, "the time that the reading covers", [];
    Sms: "sms", Sms, Fact, ByDefault, "how many SMs the GPU has", ["smcount", "numsms", "multiprocessorcount", "gputoolssmcount"];
    Active: "active", Ratio, Counter, ByDefault, "the fraction of the SMs' time that had work",
        ["active", "smactive", "smact", "smactivity", "smactiveratio", "smutilratio", "gputoolssmactiveratio", "nvidiagpusmutilR"];
    Uuid: "uuid", Text, Place, OnRequest, "the GPU's UUID", ["uuid", "gpuuuid", "deviceuuid", "miguuid"];
    Name: "name", Text, Fact, OnRequest, "the GPU's model", ["modelname", "gpuname", "gputype", "name"];
    Source: "source", Text, Other, OnRequest, "where the reading came from: gpm, dcgm or none", [];
    Occupancy: "occupancy", Ratio, Counter, OnRequest, "the fraction of warp slots in use", [];
    Tensor: "tensor", Ratio, Counter, OnRequest, "the fraction of time that the tensor cores worked",
        ["tensor", "tensoractive", "pipetensoractive", "tenso", "tensorutilratio", "mmaact%", "gputoolstensorratio", "nvidiagpuanytensorutilR", "slurmjobtensorgpu%"];
    Dram: "dram", Ratio, Counter, OnRequest, "the fraction of the memory bandwidth in use",
        ["dram", "dramactive", "drama", "dramutilratio", "dramutil%", "gputoolsdramratio", "nvidiagpudrambwutilR"];
    Busy: "busy", Ratio, Sensor, OnRequest, "the fraction of time in which any kernel ran",
        ["busy", "grengineactive", "gract", "grengineutilratio", "gputoolsbusyratio", "nvidiagpugraphicsutilR"];
    MemoryUsed: "memory_used", Bytes, Sensor, OnRequest, "GPU memory in use at the window's end",
        ["memoryused?", "gpumemoryused?", "gpumemused?", "vramused?", "fbusedM", "fbusdM", "fbM", "fbusedbytes", "memoryallocatedbytes",
        "gputoolsmemoryusedbytes", "nvidiagpumemoryusedbytes", "nvidiasmimemoryusedbytes", "slurmjobmemoryusagegpu"];
    MemoryTotal: "memory_total", Bytes, Sensor, OnRequest, "all GPU memory, as in nvidia-smi",
        ["memorytotal?", "gpumemorytotal?", "gpumemtotal?", "vramtotal?", "fbtotalM", "fbttlM", "fbcapacitybytes",
        "gputoolsmemorytotalbytes", "nvidiagpumemorytotalbytes", "nvidiasmimemorytotalbytes", "slurmjobmemorytotalgpu"];
    Power: "power", Watts, Sensor, OnRequest, "the mean power draw",
        ["dcgmfidevpowerusage", "boardpowerwatts", "powerdraw?", "powerdrawaverage?", "powerdrawinstant?", "powerusage?", "gpupower?", "pwr",
        "gputoolspowerwatts", "nvidiagpupowerusagemilliwattsW", "nvidiasmipowerdrawwatts", "slurmjobpowergpuW", "power?"];
    Temperature: "temperature", Celsius, Sensor, OnRequest, "the GPU's temperature at the window's end", [];
    Clock: "clock", Hertz, Sensor, OnRequest, "the SMs' mean clock", [];
    Throttle: "throttle", Text, Sensor, OnRequest, "the reasons for which the clock was held down, or none", [];
    PcieTx: "pcie_tx", BytesPerSecond, Counter, OnRequest, "the mean PCIe traffic from the GPU", ["pcietxbytes", "pcitx", "txpciM"];
    PcieRx: "pcie_rx", BytesPerSecond, Counter, OnRequest, "the mean PCIe traffic to the GPU", ["pcierxbytes", "pcirx", "rxpciM"];
    Processes: "processes", Count, HolderCount, OnRequest, "how many processes held the GPU in the window", [];
    User: "user", Text, Holder, OnRequest, "the users that had it, between commas", ["userid"];
    Job: "job", Text, Holder, OnRequest, "the Slurm jobs or pods that had it, between commas", ["gpujob", "hpcjob", "jobid", "slurmjobid"];
    CardPower: "card_power", Watts, Sensor, OnRequest, "of a MIG device: the mean power draw of its whole card", [];
    Allocated: "allocated", Count, HolderCount, OnRequest, "with --jobs: how many jobs the GPU was given to", [];
    Account: "account", Text, Allocation, OnRequest, "their accounts", [];
    Partition: "partition", Text, Allocation, OnRequest, "their partitions", [];
    Array: "array", Text, Allocation, OnRequest, "their job arrays", [];
    Task: "task", Text, Allocation, OnRequest, "their numbers in those arrays", [];
    Interval: "interval", Seconds, Other, OnRequest, "with --cut: the length of a window that is not cut", [];
    Nodes: "nodes", Text, Allocation, OnRequest, "with --jobs: on how many nodes those jobs run", [];
    Stalled: "stalled", Ratio, Counter, OnRequest, "the part of busy in which nothing was computed or moved", ["gputoolsstalledratio"];
    Video: "video", Ratio, Sensor, OnRequest, "the utilization of the video encoder or decoder", ["gputoolsvideoratio"];
    AsleepUsers: "asleep_users", Text, Sleeper, OnRequest, "the users whose processes on it all slept", [];
    AsleepJobs: "asleep_jobs", Text, Sleeper, OnRequest, "the jobs whose processes on it all slept", [];

    Effective: "effective", Sms, Other, Never, "active x sms", [];
    Fp16: "fp16", Ratio, Counter, Never, "the fraction of time that the FP16 pipes worked", [];
    Fp32: "fp32", Ratio, Counter, Never, "the fraction of time that the FP32 pipes worked", [];
    Fp64: "fp64", Ratio, Counter, Never, "the fraction of time that the FP64 pipes worked", [];
    MemoryFree: "memory_free", Bytes, Sensor, Never, "GPU memory not in use", ["memoryfree?", "fbfreeM", "fbfreM", "fbfreebytes"];
    Utilization: "smi_utilization", Ratio, Sensor, Never, "nvidia-smi's utilization, which needs no counters and stands in for busy",
        ["dcgmfidevgpuutil%", "dcgmfidevgpuutilratio", "gputl%", "utilizationgpu%", "nvidiagpudutycycle%", "nvidiasmiutilizationgpuratio", "gpuutil?", "gpuutilization?", "utilization?"];
    Encoder: "smi_encoder", Ratio, Sensor, Never, "the video encoder's utilization",
        ["encutil%", "encutilratio", "ecutl%", "enc%", "utilizationencoder%", "nvidiasmiutilizationencoderratio"];
    Decoder: "smi_decoder", Ratio, Sensor, Never, "the video decoder's utilization",
        ["decutil%", "decutilratio", "dcutl%", "dec%", "utilizationdecoder%", "nvidiasmiutilizationdecoderratio"];
    Others: "others", Count, HolderCount, Never, "of sm-time: how many other processes held the GPU", [];
    // When Kubernetes scrapes an exporter, `pod` is the exporter's own and `exported_pod` the workload's.
    Pod: "pod", Text, Holder, Never, "the pods that had it", ["exportedpod", "podname", "pod"];
    Namespace: "namespace", Text, Workload, Never, "their namespaces", ["exportednamespace", "podnamespace", "namespace"];
    Container: "container", Text, Workload, Never, "their containers", ["exportedcontainer", "containername", "container"];
    Vgpu: "vgpu", Text, Place, Never, "the vGPU's id", ["vgpuid"];
    GpuInstance: "gpu_i_id", Text, Place, Never, "the id of a MIG device's GPU instance", ["gpuiid", "giid", "gpuinstanceid"];
    ComputeInstance: "gpu_c_id", Text, Place, Never, "the id of its compute instance", ["gpucid", "ciid", "computeinstanceid"];
    Profile: "gpu_i_profile", Text, Fact, Never, "a MIG device's profile", ["gpuiprofile", "migprofile"];
    Event: "event", Text, Other, Never, "of gpu-allocate and sm-load, whose records are no readings", [];
    Metric: "__name__", Text, Other, Never, "the metric that a record of Prometheus is of", [];
}

impl Key {
    #[inline]
    pub const fn name(self) -> &'static str {
        self.row().name
    }

    #[inline]
    pub const fn unit(self) -> Unit {
        self.row().unit
    }

    #[inline]
    pub const fn role(self) -> Role {
        self.row().role
    }

    /// The key that has this as its own name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|key| key.name().eq_ignore_ascii_case(name))
    }
}

/// A set of keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Keys(u64);

impl Keys {
    /// The keys that tell for how much of the time any kernel ran.
    pub const BUSY: Self = Self::of(&[Key::Busy, Key::Utilization]);
    /// The keys that tell whether the video encoder or decoder worked.
    pub const VIDEO: Self = Self::of(&[Key::Video, Key::Encoder, Key::Decoder]);
    /// The keys whose values a [`Reading`](crate::Reading) has as numbers.
    pub const FIGURES: Self = Self::in_roles(&[Counter, Sensor, HolderCount]).with(Key::Interval);
    /// The keys that tell who has a GPU, and so change with its jobs.
    pub const OF_HOLDERS: Self =
        Self::in_roles(&[HolderCount, Holder, Allocation, Workload, Sleeper]);

    pub const fn of(mut keys: &[Key]) -> Self {
        let mut set = Self(0);
        while let [key, rest @ ..] = keys {
            (set, keys) = (set.with(*key), rest);
        }
        set
    }

    pub const fn in_roles(roles: &[Role]) -> Self {
        let (mut set, mut keys) = (Self(0), Key::ALL);
        while let [key, other_keys @ ..] = keys {
            let mut roles = roles;
            while let [role, other_roles @ ..] = roles {
                set.0 |= ((key.role() as u8 == *role as u8) as u64) << *key as u8;
                roles = other_roles;
            }
            keys = other_keys;
        }
        set
    }

    #[must_use]
    #[inline]
    pub const fn with(self, key: Key) -> Self {
        Self(self.0 | 1 << key as u8)
    }

    #[must_use]
    #[inline]
    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    #[inline]
    pub const fn has(self, key: Key) -> bool {
        self.0 >> key as u8 & 1 == 1
    }

    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether a column's name is that of one of these keys. Exporters put `hpc_`, `exported_` and the like in front.
    pub fn fit(self, column: &str) -> bool {
        let fits = |key: Key, word| key.name() == word || key.row().other_names.contains(&word);
        column
            .split('_')
            .any(|word| self.iter().any(|key| fits(key, word)))
    }

    /// In the order of the table.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = Key> + Clone {
        std::iter::from_fn(move || {
            let key = *Key::ALL.get(self.0.trailing_zeros() as usize)?;
            self.0 &= self.0 - 1;
            Some(key)
        })
    }
}

impl BitOr for Keys {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Keys {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl FromIterator<Key> for Keys {
    fn from_iter<I: IntoIterator<Item = Key>>(keys: I) -> Self {
        keys.into_iter().fold(Self(0), Self::with)
    }
}
