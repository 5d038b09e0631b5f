//! Operands that stay the same between calls.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Operand, pass_on};

/// How many sets of derived tensors a bound operand keeps. The least recently used goes first.
const KEPT: usize = 8;

/// An operand that stays the same between calls. [`bind`] makes one.
pub struct Bound<O> {
    operand: O,
    binding: Binding,
}

/// Binds an operand that stays the same between calls, such as weights or integrals.
///
/// Calls on the CPU choose their paths knowing that what depends on bound operands alone is nearly free. They compute
/// that once, and pack once what the kernels would pack on each call. The bound value keeps those tensors until it is
/// dropped. It owns or borrows the operand, so the operand cannot change meanwhile.
///
/// ```
/// use einfold::{bind, einsum, formula, ndarray::Array2};
///
/// let (u, v) = (bind(Array2::<f32>::ones((64, 256))), bind(Array2::<f32>::ones((256, 64))));
/// for batch in [Array2::<f32>::ones((4, 64)), Array2::zeros((4, 64))] {
///     // The product of `u` and `v` is computed by the first call only.
///     let y = einsum!("bi,ij,jk->bk", batch, u, v)?;
///     assert_eq!(y, formula! { let y[b,k] = batch[b,i]*u[i,j]*v[j,k]; y }?);
/// }
/// assert!(u.kept_bytes() > 0);
/// # Ok::<(), einfold::Error>(())
/// ```
pub fn bind<O: Operand>(operand: O) -> Bound<O> {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    Bound { operand, binding: Binding { serial: SERIAL.fetch_add(1, Relaxed), kept: Mutex::default() } }
}

impl<O> Bound<O> {
    /// The operand.
    pub fn get(&self) -> &O {
        &self.operand
    }

    /// Gives the operand back, and frees what was derived from it.
    pub fn into_inner(self) -> O {
        self.operand
    }

    /// The memory of the derived tensors that it keeps. Those of a call are kept by its first bound operand.
    pub fn kept_bytes(&self) -> usize {
        let kept = self.binding.kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.iter().flat_map(|derived| &derived.buffers).map(crate::memory::Buffer::bytes).sum()
    }
}

impl<O: fmt::Debug> fmt::Debug for Bound<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bound").field("operand", &self.operand).field("kept_bytes", &self.kept_bytes()).finish()
    }
}

/// What tells a bound operand from all others, and what calls have derived from it.
pub struct Binding {
    pub(crate) serial: u64,
    /// The most recently used comes last. It is locked only to look one up, never while a kernel runs.
    kept: Mutex<Vec<Arc<Derived>>>,
}

/// Tensors that were computed from bound operands alone.
pub(crate) struct Derived {
    /// A hash of the computation, and then the serial numbers of its operands.
    pub(crate) key: Vec<u64>,
    pub(crate) buffers: Vec<crate::memory::Buffer>,
    /// Each buffer's address.
    pub(crate) addresses: Vec<*mut u8>,
}

// SAFETY: the addresses are those of its own buffers, which are only read once it has been made.
unsafe impl Send for Derived {}
// SAFETY: as above.
unsafe impl Sync for Derived {}

impl Binding {
    /// The tensors with this key. Threads that miss at the same time each make them.
    pub(crate) fn derived<E>(
        &self,
        key: impl Iterator<Item = u64> + Clone,
        make: impl FnOnce(Vec<u64>) -> Result<Derived, E>,
    ) -> Result<Arc<Derived>, E> {
        let kept = || self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let find = |kept: &mut Vec<Arc<Derived>>| {
            let position = kept.iter().rposition(|it| it.key.iter().copied().eq(key.clone()))?;
            kept[position..].rotate_left(1);
            kept.last().cloned()
        };
        if let Some(found) = find(&mut kept()) {
            return Ok(found);
        }
        let (made, mut kept) = (Arc::new(make(key.clone().collect())?), kept());
        Ok(find(&mut kept).unwrap_or_else(|| {
            let excess = kept.len().saturating_sub(KEPT - 1);
            kept.drain(..excess);
            kept.push(Arc::clone(&made));
            made
        }))
    }
}

// SAFETY: the operand makes the promises.
#[diagnostic::do_not_recommend]
unsafe impl<O: Operand> Operand for Bound<O> {
    pass_on!(O, |this| &this.operand, is_conjugated);

    #[inline]
    fn binding(&self) -> Option<&Binding> {
        Some(&self.binding)
    }
}
