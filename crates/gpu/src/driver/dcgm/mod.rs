//! A client of a running DCGM host engine. An engine of our own would need
//! root, and would fight the system's for the counters.

mod api;

use std::ffi::{CString, c_int, c_void};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;
use std::time::Duration;

use gputools_core::Result;
use gputools_core::card::Uuid;

use self::api::{Api, ConnectParams, Hierarchy, Id, LatestValue, PastValue, check, version_2};
use super::nvml::Instance;

pub use self::api::Entity;
pub const BUSY: u16 = 1001;
pub const SM_ACTIVE: u16 = 1002;
pub const OCCUPANCY: u16 = 1003;
pub const TENSOR: u16 = 1004;
pub const DRAM: u16 = 1005;
pub const FP32: u16 = 1007;
pub const PCIE_TX: u16 = 1009;
pub const PCIE_RX: u16 = 1010;

/// Where a DCGM host engine listens: `host[:port]`, or the path of a unix socket.
#[derive(Clone, Debug)]
pub struct Address(CString);

impl Default for Address {
    fn default() -> Self {
        Self(c"127.0.0.1:5555".into())
    }
}

impl Address {
    fn is_socket(&self) -> bool {
        self.0.to_bytes().contains(&b'/')
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LONGEST_SOCKET_PATH: usize = 107;
        let address = match text.strip_prefix("unix://") {
            Some(name) if !name.is_empty() && !name.contains('/') => format!("./{name}"),
            path => path.unwrap_or(text).into(),
        };
        let valid = match address.rsplit_once(':') {
            _ if address.contains("://") => false,
            _ if address.contains('/') => address.len() <= LONGEST_SOCKET_PATH,
            Some((host, port)) if !address.ends_with(']') => {
                !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0)
            }
            _ => !address.is_empty(),
        };
        let address = CString::new(address).ok().filter(|_| valid).map(Self);
        address.ok_or_else(|| "not HOST:PORT, nor the path of a unix socket".into())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string_lossy().fmt(f)
    }
}

/// One value of a watched field: the mean since the value before it.
pub struct Value {
    pub entity: Entity,
    pub field: u16,
    /// Microseconds since 1970 on the engine's clock.
    pub timestamp: i64,
    pub value: Option<f64>,
}

/// Dropping it takes its watches and groups out of the engine. If the process
/// is killed, the engine does that itself.
pub struct Connection {
    api: &'static Api,
    handle: Id,
    /// The groups of fields that have been made. The engine has only 64, so watches of the same fields share a group.
    fields: Vec<(Vec<u16>, Id)>,
    /// Each watch, as its group of entities and its group of fields.
    watches: Vec<(Id, Id)>,
}

impl Connection {
    /// libdcgm retries a refused connection for all of `patience`.
    pub fn open(address: &Address, patience: Duration) -> Result<Self> {
        let api = api::api()?;
        let mut params = ConnectParams {
            version: version_2::<ConnectParams>(),
            persist_after_disconnect: 0,
            timeout_ms: patience.as_millis().try_into().unwrap_or(u32::MAX),
            is_unix_socket: address.is_socket().into(),
        };
        let mut handle = 0;
        // SAFETY: the string ends in NUL, and the other pointers are to live values.
        check(unsafe { (api.connect)(address.0.as_ptr(), &mut params, &mut handle) })
            .map_err(|error| error.about(address))?;
        Ok(Self {
            api,
            handle,
            fields: Vec::new(),
            watches: Vec::new(),
        })
    }

    fn field_group(&mut self, fields: &[u16]) -> Result<Id> {
        if let Some(&(_, id)) = self.fields.iter().find(|(known, _)| known == fields) {
            return Ok(id);
        }
        let (mut list, name, mut id) = (fields.to_vec(), unique_name(), 0);
        let (create, handle, count) = (self.api.fields_create, self.handle, list.len() as c_int);
        // SAFETY: the count is the vector's length, and the name ends in NUL.
        check(unsafe { create(handle, count, list.as_mut_ptr(), name.as_ptr(), &mut id) })?;
        self.fields.push((fields.to_vec(), id));
        Ok(id)
    }

    /// The engine's GPUs. Its numbers are the host's, not those of a job or a container.
    pub fn gpus(&self) -> Result<Vec<(Uuid, Entity)>> {
        const UUID_FIELD: u16 = 54;
        const LIVE_DATA: u32 = 1;
        // DCGM's header allows 32 GPUs. The array is larger in case a later version allows more.
        let (mut ids, mut count) = ([0u32; 256], 0);
        // SAFETY: the array is larger than the call needs.
        check(unsafe { (self.api.all_devices)(self.handle, ids.as_mut_ptr(), &mut count) })?;
        let mut gpus = Vec::new();
        for &id in ids.iter().take(count.try_into().unwrap_or(0)) {
            let kind = Entity::GPU;
            let (mut entity, mut field) = (Entity { kind, id }, UUID_FIELD);
            let (get, handle) = (self.api.latest_values, self.handle);
            // SAFETY: all zeros is a valid value, and one entity and one field fill one.
            let (status, value) = unsafe {
                let mut value: LatestValue = std::mem::zeroed();
                value.version = version_2::<LatestValue>();
                let status = get(handle, &mut entity, 1, &mut field, 1, LIVE_DATA, &mut value);
                (status, value)
            };
            // A GPU that the engine has lost must not hide the others.
            if status == 0 && value.status == 0 {
                gpus.push((Uuid::from_text(super::text(&value.value)), entity));
            }
        }
        Ok(gpus)
    }

    /// The engine's own name for a MIG device of `gpu`.
    pub fn find_instance(&self, gpu: &Uuid, instance: &Instance) -> Result<Option<Entity>> {
        // SAFETY: the struct holds only integers, and its version tells its size.
        let hierarchy = unsafe {
            let mut hierarchy: Box<Hierarchy> = Box::new(std::mem::zeroed());
            hierarchy.version = version_2::<Hierarchy>();
            check((self.api.hierarchy)(self.handle, &mut *hierarchy))?;
            hierarchy
        };
        let mut entries = hierarchy.entries.iter().take(hierarchy.count as usize);
        let found = entries.find(|entry| {
            let level = match instance.alone {
                true => entry.entity.kind == Entity::GPU_INSTANCE,
                false => {
                    entry.entity.kind == Entity::COMPUTE_INSTANCE
                        && entry.compute_instance == instance.compute_instance
                }
            };
            level
                && entry.gpu_instance == instance.gpu_instance
                && Uuid::from_text(super::text(&entry.gpu_uuid)) == *gpu
        });
        Ok(found.map(|entry| entry.entity))
    }

    /// Has the engine sample `entities`, which must be of one model, at every `tick`.
    pub fn watch(&mut self, entities: &[Entity], fields: &[u16], tick: Duration) -> Result<()> {
        const EMPTY_GROUP: c_int = 1;
        /// The history is asked for in seconds. If it is asked for as a count of samples, a fresh
        /// engine keeps too short a history and never has a value.
        const KEEP_SECONDS: f64 = 60.0;
        let (api, handle, fields) = (self.api, self.handle, self.field_group(fields)?);
        let tick = tick.as_micros().try_into().unwrap_or(i64::MAX);
        let (name, mut group) = (unique_name(), 0);
        // SAFETY: the name ends in NUL, the pointer is to a live id, and the
        // handles are this connection's.
        unsafe {
            let created = (api.group_create)(handle, EMPTY_GROUP, name.as_ptr(), &mut group);
            check(created)?;
            let add =
                |entity: &Entity| check((api.group_add)(handle, group, entity.kind, entity.id));
            let watched = entities
                .iter()
                .try_for_each(add)
                .and_then(|()| check((api.watch)(handle, group, fields, tick, KEEP_SECONDS, 0)));
            match watched {
                Ok(()) => self.watches.push((group, fields)),
                Err(_) => drop((api.group_destroy)(handle, group)),
            }
            watched
        }
    }

    /// All watched values from `timestamp` on, oldest first for each entity and field.
    pub fn values_since(&self, timestamp: i64) -> Result<Vec<Value>> {
        let mut values: Vec<Value> = Vec::new();
        let (get, handle) = (self.api.values_since, self.handle);
        for &(group, fields) in &self.watches {
            let (mut next, sink) = (0, (&raw mut values).cast());
            // SAFETY: `collect` gets the vector that it expects, and only during this call.
            check(unsafe { get(handle, group, fields, timestamp, &mut next, collect, sink) })?;
        }
        Ok(values)
    }
}

/// # Safety
/// `values` must point to `count` values, and `sink` to a `Vec<Value>`.
unsafe extern "C" fn collect(
    kind: u32,
    id: u32,
    values: *const PastValue,
    count: c_int,
    sink: *mut c_void,
) -> c_int {
    /// From here up, a number is one of DCGM's ways to say "no value".
    const BLANK: f64 = (1u64 << 47) as f64;
    for index in 0..count.try_into().unwrap_or(0) {
        // SAFETY: the caller vouches for both pointers.
        let (past, sink) = unsafe { (&*values.add(index), &mut *sink.cast::<Vec<Value>>()) };
        let value = match u8::try_from(past.kind) {
            Ok(b'd') => Some(f64::from_bits(past.value)),
            Ok(b'i') => Some(past.value.cast_signed() as f64),
            _ => None,
        };
        sink.push(Value {
            entity: Entity { kind, id },
            field: past.field,
            timestamp: past.timestamp,
            value: value.filter(|&value| past.status == 0 && value < BLANK),
        });
    }
    0
}

/// A name for a group. The engine refuses a name that is in use, and process ids repeat across containers.
fn unique_name() -> CString {
    let name = format!("gputools-{:016x}", RandomState::new().hash_one(()));
    CString::new(name).unwrap_or_default()
}

impl Drop for Connection {
    fn drop(&mut self) {
        let (api, handle) = (self.api, self.handle);
        // SAFETY: the handles are this connection's, and none is used again.
        unsafe {
            for &(group, fields) in &self.watches {
                (api.unwatch)(handle, group, fields);
                (api.group_destroy)(handle, group);
            }
            for &(_, fields) in &self.fields {
                (api.fields_destroy)(handle, fields);
            }
            (api.disconnect)(handle);
        }
    }
}
