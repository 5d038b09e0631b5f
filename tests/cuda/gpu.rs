//! The device that tests and benchmarks run on.

use std::sync::LazyLock;

use einfold::cuda::Device;

/// Whether the machine's own GPU was asked for. Otherwise the stand-in becomes the driver.
pub fn is_real() -> bool {
    static REAL: LazyLock<bool> = LazyLock::new(|| match std::env::var("EINFOLD_GPU").as_deref() {
        Ok("real") => true,
        Ok("stand-in") | Err(std::env::VarError::NotPresent) => {
            einfold_standin::install();
            false
        }
        other => panic!("EINFOLD_GPU must be `real` or `stand-in`, not {other:?}"),
    });
    *REAL
}

/// The first GPU, of the kind that was asked for.
pub fn device() -> Device {
    let (real, device) = (is_real(), Device::open(0).unwrap_or_else(|error| panic!("{error}")));
    assert_eq!(device.name() != einfold_standin::DEVICE_NAME, real, "the device is `{}`", device.name());
    device
}
