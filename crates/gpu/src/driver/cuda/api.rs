//! The way into libcuda. cudarc does all work on a GPU, once [`require`] has passed.
//!
//! Queries go through [`call`] instead, and use only cudarc's declarations. cudarc loads `libcuda.so`
//! first, which may be a toolkit's stub. A tool can avoid the stub only by restarting itself, and
//! sm-effective cannot do that in the middle of its input.

use std::sync::OnceLock;

use cudarc::driver::DriverError;
use cudarc::driver::sys::{self, CUresult};
use gputools_core::Error;
use libloading::Library;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    NoLibrary,
    NoSymbol(&'static str),
    Code(u32),
}

impl Failure {
    pub fn is(self, result: CUresult) -> bool {
        self == Self::Code(result as u32)
    }
}

impl From<DriverError> for Failure {
    /// The error is never formatted, because cudarc crashes on a code that it does not list.
    fn from(error: DriverError) -> Self {
        Self::Code(error.0 as u32)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        use CUresult::*;
        let is = |result| failure.is(result);
        match failure {
            Failure::NoLibrary => Self::unavailable(
                "cannot load libcuda.so.1; install the NVIDIA driver's compute libraries",
            ),
            Failure::NoSymbol(name) => {
                Self::unavailable(format!("the driver lacks {name}; upgrade it"))
            }
            _ if is(CUDA_ERROR_STUB_LIBRARY) => Self::unavailable(
                "libcuda.so is a CUDA toolkit's stub, not the driver; \
                 take the stubs folder out of LD_LIBRARY_PATH",
            ),
            _ if is(CUDA_ERROR_NO_DEVICE) => Self::unavailable("CUDA finds no GPU; see nvidia-smi"),
            _ if is(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) => {
                Self::unavailable(crate::driver::MISMATCH)
            }
            _ if is(CUDA_ERROR_SYSTEM_NOT_READY) => {
                Self::unavailable("CUDA is not ready; start nvidia-fabricmanager")
            }
            _ if is(CUDA_ERROR_OUT_OF_MEMORY) => Self::no_memory("not enough GPU memory"),
            _ if is(CUDA_ERROR_DEVICE_UNAVAILABLE) => Self::failed(
                "its compute mode admits no further process; see gpu-info -o compute_mode",
            ),
            _ if is(CUDA_ERROR_JIT_COMPILER_NOT_FOUND) => Self::unavailable(
                "cannot load libnvidia-ptxjitcompiler.so.1; install the whole driver",
            ),
            _ if is(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE) => Self::unavailable(
                "libcuda.so.1 is from a forward-compatibility package, which this GPU cannot \
                 use; take its compat folder out of the library path, or upgrade the driver",
            ),
            _ if is(CUDA_ERROR_MPS_CONNECTION_FAILED) => Self::unavailable(
                "cannot connect to MPS; see its control.log, and check CUDA_MPS_PIPE_DIRECTORY",
            ),
            Failure::Code(code @ 806..=810) => {
                let why = match code {
                    806 => "a call to the MPS server failed",
                    807 => "the MPS server takes no new clients",
                    808 => "the MPS server has as many clients as it can take",
                    809 => "the MPS server has no connection to the GPU left",
                    _ => "the MPS server has ended this client",
                };
                Self::failed(format!("{why} (CUDA error {code}); see its server.log"))
            }
            Failure::Code(code) => Self::failed(format!("CUDA error {code}; see dmesg")),
        }
    }
}

static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();

fn driver() -> Result<&'static Library, Failure> {
    // SAFETY: the driver's library is made to be loaded at run time.
    let library = LIBRARY.get_or_init(|| unsafe { Library::new("libcuda.so.1") }.ok());
    library.as_ref().ok_or(Failure::NoLibrary)
}

/// Checks that cudarc has loaded the driver, and that the driver has these functions. cudarc would
/// panic on a missing one.
pub fn require(functions: &[&'static str]) -> Result<(), Failure> {
    let driver = driver()?;
    let address = |name: &'static str| {
        // SAFETY: the address is only compared.
        let symbol = unsafe { driver.get::<*const ()>(name.as_bytes()) };
        symbol
            .map(|symbol| *symbol)
            .map_err(|_| Failure::NoSymbol(name))
    };
    // SAFETY: as above. It finds a library, as libcuda.so.1 is among the names that it tries.
    let cudarcs = unsafe { sys::culib().get::<*const ()>("cuInit") };
    if cudarcs.ok().map(|symbol| *symbol) != Some(address("cuInit")?) {
        return Err(Failure::Code(CUresult::CUDA_ERROR_STUB_LIBRARY as u32));
    }
    functions
        .iter()
        .try_for_each(|name| address(name).map(drop))
}

/// A function type of cudarc's, and the same with a plain integer result.
pub trait Declared {
    type Raw: Copy;
}

macro_rules! declared {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> Declared for unsafe fn($first, $($rest),*) -> CUresult {
            type Raw = unsafe extern "C" fn($first, $($rest),*) -> u32;
        }
        declared!($($rest)*);
    };
}
declared!(A B C);

/// # Safety
/// `name` must be the C function that `_declaration` declares.
pub unsafe fn lookup<F: Declared>(_declaration: F, name: &'static str) -> Result<F::Raw, Failure> {
    // SAFETY: the library is never unloaded, so the pointer stays valid. The caller
    // vouches for its type.
    let symbol = unsafe { driver()?.get::<F::Raw>(name.as_bytes()) };
    symbol.map(|f| *f).map_err(|_| Failure::NoSymbol(name))
}

/// `call!(cuInit(0))` gives a `Result<(), Failure>`. It is as unsafe as the C function.
macro_rules! call {
    ($name:ident $(as $symbol:literal)? ($($arg:expr),+)) => {
        $crate::driver::cuda::api::lookup(
            {
                let declaration: unsafe fn($(call!(@any $arg)),+) -> _ = cudarc::driver::sys::$name;
                declaration
            },
            call!(@symbol $name $($symbol)?),
        )
        .and_then(|function| match function($($arg),+) {
            0 => Ok(()),
            code => Err($crate::driver::cuda::api::Failure::Code(code)),
        })
    };
    (@any $arg:expr) => { _ };
    (@symbol $name:ident) => { stringify!($name) };
    (@symbol $name:ident $symbol:literal) => { $symbol };
}
pub(super) use call;
