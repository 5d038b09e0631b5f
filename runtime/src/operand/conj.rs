//! Conjugation as a flag.

use super::{Operand, pass_on};

/// An operand that may be read as its complex conjugate. See [`conj`].
#[derive(Clone, Copy, Debug)]
#[must_use = "it changes how an einsum reads the operand, and not the operand"]
pub struct Conj<O> {
    operand: O,
    conjugated: bool,
}

/// Reads an operand as its complex conjugate, with no copy. It changes nothing of a real one.
///
/// ```
/// use einfold::{conj, einsum, num_complex::c64};
///
/// let state = vec![c64(3, 4), c64(0, 1)];
/// assert_eq!(einsum!("i,i->", conj(&state), state)?, c64(26, 0));
/// # Ok::<(), einfold::Error>(())
/// ```
pub fn conj<O: Operand>(operand: O) -> Conj<O> {
    conj_if(true, operand)
}

/// As [`conj`], if `conjugated`. So one slice can hold operands of both kinds.
pub fn conj_if<O: Operand>(conjugated: bool, operand: O) -> Conj<O> {
    Conj { operand, conjugated }
}

// SAFETY: the operand makes the promises.
#[diagnostic::do_not_recommend]
unsafe impl<O: Operand> Operand for Conj<O> {
    pass_on!(O, |this| &this.operand, binding);

    #[inline]
    fn is_conjugated(&self) -> bool {
        self.conjugated != self.operand.is_conjugated()
    }
}
