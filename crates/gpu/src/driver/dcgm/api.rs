//! The few types and calls of libdcgm that are used. They are the same from DCGM 2.1 to 4.6.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use gputools_core::{Error, Result};
use libloading::Library;

/// A handle of a connection, a group or a field group.
pub type Id = usize;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entity {
    pub kind: u32,
    pub id: u32,
}

impl Entity {
    pub const GPU: u32 = 1;
    pub const GPU_INSTANCE: u32 = 4;
    pub const COMPUTE_INSTANCE: u32 = 5;
}

#[repr(C)]
pub struct ConnectParams {
    pub version: u32,
    pub persist_after_disconnect: u32,
    pub timeout_ms: u32,
    pub is_unix_socket: u32,
}

/// `dcgmFieldValue_v2`
#[repr(C)]
pub struct LatestValue {
    pub version: u32,
    pub entity: Entity,
    pub field: u16,
    pub kind: u16,
    pub status: c_int,
    pub unused: u32,
    pub timestamp: i64,
    pub value: [u8; 4096],
}

/// `dcgmFieldValue_v1`, holding the bits of a double or an integer.
#[repr(C)]
pub struct PastValue {
    pub version: u32,
    pub field: u16,
    pub kind: u16,
    pub status: c_int,
    pub timestamp: i64,
    pub value: u64,
    pub rest: [u8; 4088],
}

#[repr(C)]
pub struct Hierarchy {
    pub version: u32,
    pub count: u32,
    pub entries: [HierarchyEntry; 448],
}

#[repr(C)]
pub struct HierarchyEntry {
    pub entity: Entity,
    pub parent: Entity,
    pub gpu_uuid: [u8; 128],
    pub gpu_index: u32,
    pub gpu_instance: u32,
    pub compute_instance: u32,
    pub profile: u32,
    pub slices: u32,
}

/// DCGM tags a struct with its size and version.
pub const fn version_2<T>() -> u32 {
    size_of::<T>() as u32 | 2 << 24
}

const _: () = assert!(
    version_2::<ConnectParams>() == 0x0200_0010
        && version_2::<LatestValue>() == 0x0200_1020
        && version_2::<Hierarchy>() == 0x0201_1f08
        && size_of::<PastValue>() == 4120
);

pub type Visit = unsafe extern "C" fn(u32, u32, *const PastValue, c_int, *mut c_void) -> c_int;

macro_rules! api {
    ($($field:ident = $symbol:literal ($($arg:ty),*);)*) => {
        pub struct Api {
            $(pub $field: unsafe extern "C" fn($($arg),*) -> c_int,)*
            _library: Library,
        }

        impl Api {
            fn bind(library: Library) -> Result<Self> {
                let lacks = |name| Error::unavailable(format!("libdcgm lacks {name}; upgrade DCGM"));
                Ok(Self {
                    // SAFETY: the signatures are those of dcgm_agent.h, and the
                    // library stays loaded for as long as the pointers are kept.
                    $($field: *unsafe { library.get($symbol.as_bytes()) }.map_err(|_| lacks($symbol))?,)*
                    _library: library,
                })
            }
        }
    };
}

api! {
    init = "dcgmInit" ();
    connect = "dcgmConnect_v2" (*const c_char, *mut ConnectParams, *mut Id);
    disconnect = "dcgmDisconnect" (Id);
    all_devices = "dcgmGetAllDevices" (Id, *mut u32, *mut c_int);
    hierarchy = "dcgmGetGpuInstanceHierarchy" (Id, *mut Hierarchy);
    latest_values = "dcgmEntitiesGetLatestValues" (Id, *mut Entity, u32, *mut u16, u32, u32, *mut LatestValue);
    group_create = "dcgmGroupCreate" (Id, c_int, *const c_char, *mut Id);
    group_add = "dcgmGroupAddEntity" (Id, Id, u32, u32);
    group_destroy = "dcgmGroupDestroy" (Id, Id);
    fields_create = "dcgmFieldGroupCreate" (Id, c_int, *mut u16, *const c_char, *mut Id);
    fields_destroy = "dcgmFieldGroupDestroy" (Id, Id);
    watch = "dcgmWatchFields" (Id, Id, Id, i64, f64, c_int);
    unwatch = "dcgmUnwatchFields" (Id, Id, Id);
    values_since = "dcgmGetValuesSince_v2" (Id, Id, Id, i64, *mut i64, Visit, *mut c_void);
}

pub fn api() -> Result<&'static Api> {
    // A failure to load is not cached, as DCGM may be installed during a long run.
    static API: OnceLock<Api> = OnceLock::new();
    if let Some(api) = API.get() {
        return Ok(api);
    }
    let load = || {
        let names = ["libdcgm.so.4", "libdcgm.so.3", "libdcgm.so.2"];
        // SAFETY: libdcgm is made to be loaded at run time.
        let library = names
            .iter()
            .find_map(|name| unsafe { Library::new(name) }.ok());
        let api = Api::bind(library.ok_or_else(|| {
            Error::unavailable(
                "cannot load libdcgm; install DCGM (datacenter-gpu-manager) and start nv-hostengine",
            )
        })?)?;
        // SAFETY: the call takes no argument.
        check(unsafe { (api.init)() })?;
        Ok(api)
    };
    load().map(|api| API.get_or_init(|| api))
}

/// Turns DCGM's status into something that an admin can act on.
pub fn check(status: c_int) -> Result<()> {
    let advice = match status {
        0 => return Ok(()),
        -6 | -22 | -36 => "DCGM cannot profile this GPU; it needs a data-centre GPU from Volta on",
        -8 | -18 | -19 | -56 | -57 => {
            "the DCGM engine cannot reach the GPU; see nvidia-smi and dmesg"
        }
        -11 => "the DCGM engine does not answer; restart nv-hostengine",
        -12 => "libdcgm and the DCGM engine differ in version; install the engine's libdcgm",
        -17 | -29 => "the DCGM engine lacks the right to profile; run nv-hostengine as root",
        -21 => "no connection to the DCGM engine; start nv-hostengine, or name it with --dcgm",
        -23 => "DCGM cannot watch these GPUs together; choose GPUs of one model with -i",
        -24 => "the DCGM engine has no group left; run fewer clients at once",
        -33 => {
            "the DCGM engine has no profiling module for this GPU; install DCGM's proprietary \
             package, which serves no GeForce before the 50 series"
        }
        -34 | -37 => "a profiler holds the GPU's counters; end it, then run dcgmi profile --resume",
        -38 => "this GPU cannot count these fields at once; ask for fewer with -o",
        -44 => "the driver is too old for this DCGM; upgrade it",
        -54 => "the DCGM engine is paused; resume or restart it",
        _ => "the DCGM engine refused; see its log, /var/log/nv-hostengine.log",
    };
    Err(Error::unavailable(format!(
        "{advice} (DCGM error {status})"
    )))
}
