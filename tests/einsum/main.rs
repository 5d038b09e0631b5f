//! einfold through its public interface.

mod errors;
mod exchange;
mod faults;
mod fixed;
#[cfg(feature = "half")]
mod halves;
mod interface;
#[cfg(all(feature = "nalgebra", feature = "faer"))]
mod matrices;
mod networks;
mod numbers;
mod operands;
mod random;
mod reference;
#[cfg(feature = "tune")]
mod tuning;
