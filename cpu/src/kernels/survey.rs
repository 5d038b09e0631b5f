//! One pass over floats that finds their bounds. It works on their bits, whose minima the compiler can vectorise.

#![allow(unsafe_op_in_unsafe_fn, reason = "as in `primitives`")]

use std::marker::PhantomData;

use super::primitives::{Call, Loop};
use crate::simd::Simd;

/// What some floats hold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Survey {
    /// The least and the greatest of those that are finite, if any is.
    pub bounds: Option<[f64; 2]>,
    /// The least magnitude of those that are finite and not zero, if any is.
    pub smallest: Option<f64>,
    /// Whether one is zero.
    pub has_zero: bool,
    /// Whether one is infinite or NaN.
    pub has_infinite: bool,
}

/// The loop, which writes a [`Survey`].
pub(super) struct Surveying<F>(PhantomData<F>);

macro_rules! surveying {
    ($float:ty, $bits:ty) => {
        impl<S: Simd> Loop<S> for Surveying<$float> {
            #[inline(always)]
            unsafe fn run(call: &Call) {
                const INFINITY: $bits = <$float>::INFINITY.to_bits() as $bits;
                let all = std::slice::from_raw_parts(call.from[0].cast::<$bits>(), call.bytes / size_of::<$bits>());
                let (mut least, mut greatest, mut smallest) = (INFINITY, -INFINITY, INFINITY);
                let (mut zeros, mut infinite): ($bits, $bits) = (0, 0);
                for &bits in all {
                    // Floats are ordered as their magnitudes' bits are, with their signs.
                    let magnitude = bits & <$bits>::MAX;
                    let signed = if bits < 0 { -magnitude } else { magnitude };
                    least = least.min(if magnitude < INFINITY { signed } else { INFINITY });
                    greatest = greatest.max(if magnitude < INFINITY { signed } else { -INFINITY });
                    smallest = smallest.min(if magnitude == 0 { INFINITY } else { magnitude });
                    zeros |= -<$bits>::from(magnitude == 0);
                    infinite |= -<$bits>::from(magnitude >= INFINITY);
                }
                let float =
                    |signed: $bits| f64::from(<$float>::from_bits(signed.unsigned_abs())).copysign(signed as f64);
                call.to.cast::<Survey>().write(Survey {
                    bounds: (least < INFINITY).then(|| [least, greatest].map(float)),
                    smallest: (smallest < INFINITY).then(|| float(smallest)),
                    has_zero: zeros != 0,
                    has_infinite: infinite != 0,
                });
            }
        }
    };
}

surveying!(f32, i32);
surveying!(f64, i64);
