//! einfold through its public interface.

mod errors;
mod faults;
mod fixed;
#[cfg(feature = "half")]
mod halves;
mod interface;
#[cfg(all(feature = "nalgebra", feature = "faer"))]
mod matrices;
mod numbers;
mod operands;
mod random;
mod reference;
