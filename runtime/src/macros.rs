//! The front of `einsum!`. It parses Rust's own syntax, and passes `$crate` on so that renaming and re-export work.

/// Contracts tensors by an equation that is checked and planned when compiling.
#[macro_export]
macro_rules! einsum {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident = $equation:literal $(; $($extents:tt)*)?) => {
        $crate::__private::einsum! { $crate {$(#[$attribute])* $visibility struct} $name $equation; $($($extents)*)? }
    };
    ($equation:expr $(, $operand:expr)* $(,)? $(; $($extents:tt)*)?) => {
        $crate::__private::einsum! { $crate $equation $(, $operand)*; $($($extents)*)? }
    };
}
