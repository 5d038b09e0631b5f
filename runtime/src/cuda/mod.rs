//! einsum and CMA-ES on an NVIDIA GPU, with nothing installed but its driver.
//!
//! ```no_run
//! use einfold::{cuda::Device, einsum, ndarray::Array2};
//!
//! let device = Device::open(0)?;
//! let a = device.upload(&Array2::<f32>::ones((300, 200)))?;
//! let gram = einsum!("ij,kj->ik", a, a)?;
//! assert_eq!(gram.download()?[[0, 0]], 200.0);
//! # Ok::<(), einfold::Error>(())
//! ```
//!
//! A call whose operands are [`DeviceTensor`]s runs on their [`Device`], and only enqueues its work.

mod call;
mod device;
mod error;
mod library;
mod population;
mod queue;
mod tensor;
mod tuning;
mod view;

pub use call::DeviceCall;
pub use cudarc;
pub use device::Device;
pub use einfold_ptx::cma::normals;
pub use einfold_ptx::{Family, Strategy};
pub use error::CudaError;
pub use population::{DevicePopulation, Precision};
pub use tensor::{DeviceArray, DeviceTensor, DeviceView, DeviceViewMut};
pub use tuning::DeviceTuning;

pub(crate) use call::check_on_host;
pub(crate) use library::Libraries;
pub(crate) use queue::{Queue, StepKernel};
