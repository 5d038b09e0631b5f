//! Real and complex arithmetic on whole registers.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in `simd`: the instruction set is present and pointers are valid")]

use std::marker::PhantomData;

use einfold_ir::{Beta, Update};

use super::{PIECE, Real, Simd, unknown};

/// An element type in the registers of one instruction set. Complex numbers lie interleaved, as in memory.
pub(crate) trait Number<S: Simd> {
    type Real: Real<S>;

    const COMPLEX: bool;
    const INTEGER: bool;
    /// Whether `b` is stored in a narrower type.
    const WIDENS: bool = false;
    const REAL_SIZE: usize = size_of::<Self::Real>();
    const SIZE: usize = Self::REAL_SIZE << Self::COMPLEX as usize;

    /// A vector of `b`.
    #[inline(always)]
    unsafe fn load_b(from: *const u8) -> S {
        S::load(from)
    }

    /// The part of it that a mask selects.
    #[inline(always)]
    unsafe fn load_b_masked(from: *const u8, mask: S::Mask) -> S {
        Self::load_partial(from, mask)
    }

    /// The elements that a mask selects. Unless masks are [free](Simd::FREE_MASKS), that is some but not all, and if it
    /// must be one, a plain load is faster.
    #[inline(always)]
    unsafe fn load_partial(from: *const u8, mask: S::Mask) -> S {
        if const { S::FREE_MASKS || 2 * Self::SIZE != S::BYTES } {
            return S::load_masked(from, mask);
        }
        let mut vector = S::zero();
        from.copy_to_nonoverlapping((&raw mut vector).cast(), Self::SIZE);
        vector
    }

    /// An element's real part in every lane, and its imaginary part in every lane.
    #[inline(always)]
    unsafe fn splat_parts(from: *const u8) -> [S; 2] {
        let parts = from.cast::<Self::Real>();
        [parts.read().splat(), if const { Self::COMPLEX } { parts.add(1).read().splat() } else { S::zero() }]
    }

    /// Each element's real part in both of its lanes, and its imaginary part in both.
    #[inline(always)]
    unsafe fn spread_parts(vector: S) -> [S; 2] {
        if const { !Self::COMPLEX } {
            [vector, vector]
        } else if const { Self::REAL_SIZE == 4 } {
            vector.spread_pairs::<4>()
        } else {
            vector.spread_pairs::<8>()
        }
    }

    #[inline(always)]
    unsafe fn swap_pairs(vector: S) -> S {
        if const { Self::REAL_SIZE == 4 } { vector.swap_pairs::<4>() } else { vector.swap_pairs::<8>() }
    }

    /// `[even, odd]` in every pair of lanes, where each is 1, or -1 if it is `negative`.
    #[inline]
    unsafe fn signs(negative: [bool; 2]) -> S {
        static F32: [[[f32; 2]; 8]; 4] = [[[1.0, 1.0]; 8], [[-1.0, 1.0]; 8], [[1.0, -1.0]; 8], [[-1.0, -1.0]; 8]];
        static F64: [[[f64; 2]; 4]; 4] = [[[1.0, 1.0]; 4], [[-1.0, 1.0]; 4], [[1.0, -1.0]; 4], [[-1.0, -1.0]; 4]];
        let index = usize::from(negative[0]) + 2 * usize::from(negative[1]);
        S::load(if Self::REAL_SIZE == 4 { F32[index].as_ptr().cast() } else { F64[index].as_ptr().cast() })
    }

    /// With `x` the products of `b` with `a`'s real parts, and `y` those with its imaginary parts, the complex product is
    /// `x · signs[0] + swap_pairs(y) · signs[1]`. Either factor may be conjugated, and the bits stay the same if the
    /// factors change places.
    #[inline(always)]
    unsafe fn product_signs([a_bar, b_bar]: [bool; 2]) -> [S; 2] {
        [Self::signs([false, b_bar]), Self::signs([a_bar == b_bar, a_bar])]
    }

    /// The vector times a factor, given by its [parts](Self::splat_parts).
    #[inline(always)]
    unsafe fn scale(vector: S, [re, im]: [S; 2]) -> S {
        let by_real = Self::Real::mul(vector, re);
        if const { !Self::COMPLEX } {
            return by_real;
        }
        Self::Real::mul_add(Self::swap_pairs(Self::Real::mul(vector, im)), Self::signs([true, false]), by_real)
    }

    /// A vector whose first element is the sum of all.
    #[inline(always)]
    unsafe fn fold(mut vector: S) -> S {
        if const { S::BYTES > 2 * PIECE } {
            vector = Self::Real::add(vector, vector.upper(2 * PIECE));
        }
        if const { S::BYTES > PIECE } {
            vector = Self::Real::add(vector, vector.upper(PIECE));
        }
        if const { Self::SIZE <= 8 } {
            vector = Self::Real::add(vector, vector.swap_pairs::<8>());
        }
        if const { Self::SIZE == 4 } {
            vector = Self::Real::add(vector, vector.swap_pairs::<4>());
        }
        vector
    }

    /// Writes a result, or the part of it that `mask` selects. Without `UPDATE` it overwrites.
    #[inline(always)]
    unsafe fn write<const UPDATE: bool>(mut result: S, to: *mut u8, mask: Option<S::Mask>, update: &mut &Update) {
        if const { UPDATE } {
            // Otherwise the compiler would copy the loops around this for each kind of update.
            *update = unknown(*update);
            if !update.alpha.is_null() {
                result = Self::scale(result, Self::splat_parts(update.alpha));
            }
            if !matches!(update.beta, Beta::Zero) {
                let mut old = load(to, mask);
                if let Beta::By(beta) = update.beta {
                    old = Self::scale(old, Self::splat_parts(beta));
                }
                result = Self::Real::add(result, old);
            }
        }
        store(result, to, mask);
    }
}

/// Writes a vector, or the part of it that `mask` selects.
#[inline(always)]
unsafe fn store<S: Simd>(vector: S, to: *mut u8, mask: Option<S::Mask>) {
    match mask {
        Some(mask) => vector.store_masked(to, mask),
        None => vector.store(to),
    }
}

/// Reads a vector, or the part of it that `mask` selects.
#[inline(always)]
pub(crate) unsafe fn load<S: Simd>(from: *const u8, mask: Option<S::Mask>) -> S {
    match mask {
        Some(mask) => S::load_masked(from, mask),
        None => S::load(from),
    }
}

/// The real or complex numbers over `R`.
pub(crate) struct Over<R, const COMPLEX: bool>(PhantomData<R>);

impl<S: Simd, R: Real<S>, const COMPLEX: bool> Number<S> for Over<R, COMPLEX> {
    type Real = R;

    const COMPLEX: bool = COMPLEX;
    const INTEGER: bool = R::INTEGER;
}

/// `f32`, with `b` stored as `bf16` or else `f16`.
#[cfg(feature = "half")]
pub(crate) struct Halves<const BRAIN: bool>;

#[cfg(feature = "half")]
impl<S: Simd, const BRAIN: bool> Number<S> for Halves<BRAIN>
where
    f32: Real<S>,
{
    type Real = f32;

    const COMPLEX: bool = false;
    const INTEGER: bool = false;
    const WIDENS: bool = true;

    #[inline(always)]
    unsafe fn load_b(from: *const u8) -> S {
        S::load_halves::<BRAIN>(from.cast(), None)
    }

    #[inline(always)]
    unsafe fn load_b_masked(from: *const u8, mask: S::Mask) -> S {
        S::load_halves::<BRAIN>(from.cast(), Some(mask))
    }
}
