//! The innermost loops, each written once for all vector widths and element types: the microkernel multiplies, and
//! transfers move. They know strides, but nothing of steps, strategies or caches.

pub(crate) mod isa;
mod lane;
pub(crate) mod microkernel;
pub(crate) mod mover;
pub(crate) mod nest;
pub(crate) mod prefetch;
pub(crate) mod primitives;
pub(crate) mod semirings;
pub(crate) mod shapes;
pub(crate) mod survey;
pub(crate) mod transfer;
