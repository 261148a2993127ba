//! The facts that CUDA states about a device.

use cudarc::driver::sys::CUdevice_attribute;

macro_rules! attributes {
    (chip { $($chip:ident = $chip_id:ident,)* } design { $($design:ident = $design_id:ident,)* }) => {
        /// A number that CUDA states about a device. Clocks are in kilohertz.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Attribute {
            $($chip,)*
            $($design,)*
        }

        impl Attribute {
            pub(super) fn id(self) -> CUdevice_attribute {
                match self {
                    $(Self::$chip => CUdevice_attribute::$chip_id,)*
                    $(Self::$design => CUdevice_attribute::$design_id,)*
                }
            }

            /// Whether all devices of one compute capability agree on it.
            pub(crate) fn follows_from_capability(self) -> bool {
                matches!(self, $(Self::$design)|*)
            }
        }
    };
}

attributes! {
    chip {
        Sms = CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        Major = CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
        Minor = CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        PciDomain = CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
        PciBus = CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
        PciDevice = CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
        Clock = CU_DEVICE_ATTRIBUTE_CLOCK_RATE,
        MemoryClock = CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
        BusWidth = CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH,
        L2Cache = CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
        CopyEngines = CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT,
        CopyOverlap = CU_DEVICE_ATTRIBUTE_GPU_OVERLAP,
        ComputeMode = CU_DEVICE_ATTRIBUTE_COMPUTE_MODE,
        Watchdog = CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT,
        Integrated = CU_DEVICE_ATTRIBUTE_INTEGRATED,
        Ecc = CU_DEVICE_ATTRIBUTE_ECC_ENABLED,
        MapsHostMemory = CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY,
        UnifiedAddressing = CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING,
        ManagedMemory = CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY,
        Preemption = CU_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED,
        CooperativeLaunch = CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH,
    }
    design {
        ConcurrentKernels = CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS,
        WarpSize = CU_DEVICE_ATTRIBUTE_WARP_SIZE,
        ThreadsPerSm = CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
        BlocksPerSm = CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR,
        ThreadsPerBlock = CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
        BlockX = CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
        BlockY = CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
        BlockZ = CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
        GridX = CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
        GridY = CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
        GridZ = CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
        RegistersPerSm = CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR,
        RegistersPerBlock = CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK,
        SharedPerSm = CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
        SharedPerBlock = CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK,
        SharedPerBlockOptIn = CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
        ConstantMemory = CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY,
        Pitch = CU_DEVICE_ATTRIBUTE_MAX_PITCH,
        TextureAlignment = CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT,
        SurfaceAlignment = CU_DEVICE_ATTRIBUTE_SURFACE_ALIGNMENT,
        Texture1dX = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH,
        Texture2dX = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH,
        Texture2dY = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT,
        Texture3dX = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH,
        Texture3dY = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT,
        Texture3dZ = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH,
        Layered1dX = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_WIDTH,
        Layered1dLayers = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_LAYERS,
        Layered2dX = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH,
        Layered2dY = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_HEIGHT,
        Layered2dLayers = CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_LAYERS,
    }
}
