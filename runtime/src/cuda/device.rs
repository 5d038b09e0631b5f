//! Opening a GPU, and its memory.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, DriverError, result};
use einfold_dispatch::{Stamp, Table};
use einfold_ptx::{KERNELS_VERSION, Strategy, Target};

use super::CudaError;
use super::error::failed;
use super::library::{Libraries, Settings};
use super::queue::Resources;
use crate::Error;
use crate::memory::{Scratch, new_result};

/// The first driver with all the functions that cudarc calls here.
const OLDEST_DRIVER: i32 = 11_040;

/// The handle of the stream that each thread has for itself.
const PER_THREAD_STREAM: usize = 2;

/// A GPU, one of its streams, and the settings by which kernels are chosen. Clones share the loaded kernels and the
/// workspace, and may be used from several threads. The [module](super) has an example.
#[derive(Clone)]
pub struct Device {
    shared: Arc<Shared>,
    pub(crate) libraries: Arc<Libraries>,
}

struct Shared {
    stream: Arc<CudaStream>,
    name: String,
    capability: u32,
    /// Locked while a call enqueues, so that the launches of two calls do not take turns in one workspace.
    resources: Mutex<Resources>,
}

/// Memory on a device.
pub(super) struct Allocation {
    pub(super) slice: CudaSlice<u8>,
    pub(super) address: u64,
}

impl Drop for Allocation {
    /// cudarc frees on the default stream of whichever context is current, and this thread may have another or none.
    fn drop(&mut self) {
        let context = self.slice.context();
        context.record_err(context.bind_to_thread());
    }
}

/// Fails unless there is a driver that is new enough. cudarc would panic instead.
fn check_driver() -> Result<(), Error> {
    let mut version = 0;
    // SAFETY: loading the driver has no conditions, and the version is written to a variable.
    unsafe {
        if !sys::is_culib_present() || sys::cuDriverGetVersion(&raw mut version) != CUresult::CUDA_SUCCESS {
            return Err(CudaError::NoDriver.into());
        }
    }
    if version < OLDEST_DRIVER { Err(CudaError::OldDriver { version }.into()) } else { Ok(()) }
}

impl Device {
    /// How many GPUs the driver sees.
    ///
    /// # Errors
    /// If there is no driver, or it is too old.
    pub fn count() -> Result<usize, Error> {
        check_driver()?;
        match CudaContext::device_count() {
            Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => Ok(0),
            Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => Err(CudaError::NoDriver.into()),
            count => Ok(count.map_err(failed("start"))? as usize),
        }
    }

    /// A GPU by its number, with the default stream of its primary context.
    ///
    /// # Errors
    /// If there is no driver or no such GPU, or either is too old.
    pub fn open(ordinal: usize) -> Result<Self, Error> {
        let count = Self::count()?;
        if ordinal >= count {
            return Err(CudaError::NoDevice { ordinal, count }.into());
        }
        Self::on_stream(CudaContext::new(ordinal).map_err(failed("open the device"))?.default_stream())
    }

    /// The GPU of a stream of your own, on which all its work is then enqueued.
    ///
    /// # Errors
    /// If the driver or the GPU is too old, or it is the per-thread stream.
    pub fn on_stream(stream: Arc<CudaStream>) -> Result<Self, Error> {
        check_driver()?;
        if stream.cu_stream().addr() == PER_THREAD_STREAM {
            return Err(CudaError::PerThreadStream.into());
        }
        let (context, failure) = (stream.context(), failed("describe the device"));
        let (major, minor) = context.compute_capability().map_err(&failure)?;
        let attribute = |attribute| context.attribute(attribute).map(|it| it as usize).map_err(&failure);
        let target = Target {
            capability: supported((10 * major + minor).cast_unsigned())?,
            processors: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            tf32: false,
        };
        let name = context.name().map_err(&failure)?;
        let shared = Arc::new(Shared { stream, name, capability: target.capability, resources: Mutex::default() });
        Ok(Self { shared, libraries: Libraries::of(Settings { target, forced: None, rows: Arc::default() }) })
    }

    fn with(&self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.libraries.settings.clone();
        change(&mut settings);
        Self { shared: Arc::clone(&self.shared), libraries: Libraries::of(settings) }
    }

    /// The same device, on which products that compute in `f32` may round their factors to 11 bits for the tensor cores.
    /// It changes nothing before compute capability 8.0.
    #[must_use]
    pub fn with_tf32(&self) -> Self {
        self.with(|settings| settings.target.tf32 = true)
    }

    /// The same device, which chooses its kernels by the measurements in a table. See [`autotune`](Self::autotune).
    ///
    /// # Errors
    /// If the table has measurements of GPUs but none with this one's [`stamp`](Self::stamp), or they are damaged.
    pub fn with_table(&self, table: &Table) -> Result<Self, Error> {
        let rows = Settings::read(table, &self.stamp())?;
        Ok(self.with(|settings| settings.rows = Arc::new(rows)))
    }

    /// The same device, which takes one strategy for every step that it can run. It is for comparing them.
    ///
    /// # Errors
    /// If the strategy is not in [`Strategy::space`].
    pub fn with_strategy(&self, strategy: Strategy) -> Result<Self, Error> {
        if Strategy::space(Some(vec![strategy])).is_err() {
            return Err(CudaError::Tuning { cause: format!("there is no strategy {strategy}") }.into());
        }
        Ok(self.with(|settings| settings.forced = Some(strategy)))
    }

    /// The same device, with kernels for a compute capability of at most so many tenths. With it, one real GPU can
    /// test the kernels of all older ones.
    ///
    /// # Errors
    /// If that is below 75.
    #[doc(hidden)]
    pub fn with_capability(&self, capability: u32) -> Result<Self, Error> {
        let capability = supported(capability.min(self.shared.capability))?;
        Ok(self.with(|settings| settings.target.capability = capability))
    }

    /// What the driver calls it.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// Its number.
    pub fn ordinal(&self) -> usize {
        self.stream().context().ordinal()
    }

    /// The compute capability that its kernels are made for, in tenths: 90 for an H100.
    pub fn capability(&self) -> u32 {
        self.libraries.settings.target.capability
    }

    /// What its measurements are stored under.
    pub fn stamp(&self) -> Stamp {
        Stamp::new(KERNELS_VERSION).with("gpu", self.name()).with("sm", self.capability())
    }

    /// The stream that its work is enqueued on.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.shared.stream
    }

    /// Waits for all that has been enqueued.
    ///
    /// # Errors
    /// If any of it failed.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.stream().synchronize().map_err(failed("finish its work"))
    }

    /// The workspace that it holds between calls.
    pub fn workspace_bytes(&self) -> usize {
        self.resources().workspace.as_ref().map_or(0, |it| it.slice.len())
    }

    /// Frees the workspace, and unloads the kernels.
    pub fn release(&self) {
        *self.resources() = Resources::default();
    }

    pub(super) fn resources(&self) -> MutexGuard<'_, Resources> {
        self.shared.resources.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn bind(&self) -> Result<(), Error> {
        self.stream().context().bind_to_thread().map_err(failed("go on"))
    }

    /// Uninitialised memory. `what` names it in the error.
    pub(super) fn allocate(&self, what: &'static str, bytes: usize) -> Result<Allocation, Error> {
        // SAFETY: it is handed out only once it has been written. The driver refuses a length of 0.
        match unsafe { self.stream().alloc::<u8>(bytes.max(2)) } {
            Ok(slice) => {
                let address = slice.device_ptr(self.stream()).0;
                Ok(Allocation { slice, address })
            }
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                let (free, _) = self.stream().context().mem_get_info().map_err(failed("count its memory"))?;
                Err(CudaError::Memory { what, needed: bytes, free }.into())
            }
            Err(error) => Err(failed("allocate memory")(error)),
        }
    }

    /// Memory in which every byte is the same.
    pub(super) fn filled(&self, what: &'static str, bytes: usize, byte: u8) -> Result<Allocation, Error> {
        let memory = self.allocate(what, bytes)?;
        // SAFETY: that is its length.
        unsafe { result::memset_d8_async(memory.address, byte, memory.slice.len(), self.stream().cu_stream()) }
            .map_err(failed("fill memory"))?;
        Ok(memory)
    }

    /// Enqueues a copy to the device. The driver has read the elements when it returns, unless they are page-locked.
    ///
    /// # Safety
    /// There is room for them at the address.
    pub(super) unsafe fn write<T>(&self, address: u64, elements: &[T]) -> Result<(), Error> {
        self.bind()?;
        if elements.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe { result::memcpy_htod_async(address, elements, self.stream().cu_stream()) }
            .map_err(failed("copy to the device"))
    }

    /// Copies from the device, once all that has been enqueued is done.
    ///
    /// # Safety
    /// There are so many elements at the address.
    pub(super) unsafe fn read<T>(&self, address: u64, count: usize) -> Result<Vec<T>, Error> {
        let (mut elements, _) = new_result::<T>(count, 0, &mut Scratch::new(None))?;
        self.bind()?;
        if count > 0 {
            let room = &mut elements.spare_capacity_mut()[..count];
            // SAFETY: passed on to the caller.
            unsafe { result::memcpy_dtoh_async(room, address, self.stream().cu_stream()) }
                .map_err(failed("copy from the device"))?;
        }
        self.synchronize()?;
        // SAFETY: the copy has written them.
        unsafe { elements.set_len(count) };
        Ok(elements)
    }
}

fn supported(capability: u32) -> Result<u32, CudaError> {
    if capability < Target::OLDEST { Err(CudaError::OldDevice { capability }) } else { Ok(capability) }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { target, forced, .. } = &self.libraries.settings;
        let mut device = f.debug_struct("Device");
        device
            .field("ordinal", &self.ordinal())
            .field("name", &self.name())
            .field("target", target)
            .field("strategy", forced)
            .finish()
    }
}
