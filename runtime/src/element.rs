//! The types that tensors can hold.

use std::fmt::Debug;

use einfold_cpu::Scalar;
use num_complex::{Complex32, Complex64};

/// A type that einfold can contract: `f32`, `f64`, `Complex32` or `Complex64`.
#[diagnostic::on_unimplemented(
    message = "einfold cannot contract elements of type `{Self}`",
    note = "the element types are f32, f64, Complex32 and Complex64"
)]
pub trait Element: Sealed + Copy + Debug + PartialEq + Send + Sync + 'static {}

/// What the kernels need to know of an element. Users cannot name it, so they cannot add element types.
pub trait Sealed {
    const SCALAR: Scalar;
    const ADDITIVE_IDENTITY: Self;
    const MULTIPLICATIVE_IDENTITY: Self;
}

macro_rules! elements {
    ($($type:ty: $scalar:ident, $zero:expr, $one:expr;)*) => {$(
        impl Element for $type {}

        impl Sealed for $type {
            const SCALAR: Scalar = Scalar::$scalar;
            const ADDITIVE_IDENTITY: Self = $zero;
            const MULTIPLICATIVE_IDENTITY: Self = $one;
        }
    )*};
}

elements! {
    f32: F32, 0.0, 1.0;
    f64: F64, 0.0, 1.0;
    Complex32: Complex32, Complex32::ZERO, Complex32::ONE;
    Complex64: Complex64, Complex64::ZERO, Complex64::ONE;
}
