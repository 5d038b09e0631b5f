//! The sizes of the processor's caches, which decide where a step's data comes from.

use std::sync::LazyLock;

/// In bytes.
pub(crate) struct Caches {
    /// The largest that a core has to itself.
    pub(crate) own: f64,
    /// The last level.
    pub(crate) shared: f64,
}

/// Asking takes tens of microseconds in a virtual machine.
pub(crate) static CACHES: LazyLock<Caches> = LazyLock::new(|| Caches {
    // Cores of one processor may differ, but only above these sizes. So a choice does not depend on which of them asks.
    own: bytes(2).unwrap_or(512 << 10).min(1 << 20) as f64,
    shared: bytes(3).unwrap_or(16 << 20).min(32 << 20) as f64,
});

#[cfg(target_arch = "x86_64")]
fn bytes(level: u8) -> Option<usize> {
    let cache = raw_cpuid::CpuId::new().get_cache_parameters()?.find(|it| it.level() == level)?;
    Some(cache.associativity() * cache.physical_line_partitions() * cache.coherency_line_size() * cache.sets())
}

#[cfg(not(target_arch = "x86_64"))]
fn bytes(_level: u8) -> Option<usize> {
    None
}
