//! The compiled kernel, the loops over its blocks, and the threads that share them.

mod blocks;
pub(crate) mod kernel;
mod placement;
pub(crate) mod pool;
pub(crate) mod team;
