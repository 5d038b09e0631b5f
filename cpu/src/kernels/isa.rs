//! The instruction sets, and the compiled routines of each.

use std::fmt;

use einfold_ir::{Scalar, Semiring};

use super::microkernel::{self, Compiled, Pass};
use super::prefetch::Entry;
use super::primitives::{self, Call, Primitive};
use super::semirings;
use super::shapes::{Shape, Shapes};
use super::transfer::Transfers;
#[cfg(target_arch = "aarch64")]
use crate::simd::neon::Neon;
#[cfg(feature = "half")]
use crate::simd::number::Halves;
use crate::simd::number::{Number, Over};
use crate::simd::portable::Portable;
use crate::simd::tropical::{In, Tropical};
use crate::simd::{Real, Simd};
#[cfg(target_arch = "x86_64")]
use crate::simd::{avx2::Avx2, avx512::Avx512};

/// An instruction set that this processor has. There is no way to name one that it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Isa(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

impl Isa {
    /// All that this processor has, the fastest first.
    #[inline]
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        use std::arch::is_x86_feature_detected as has;
        [
            #[cfg(target_arch = "x86_64")]
            (
                Kind::Avx512,
                Self::has_avx2() && has!("avx512f") && has!("avx512dq") && has!("avx512vl") && has!("avx512bw"),
            ),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, Self::has_avx2()),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, std::arch::is_aarch64_feature_detected!("neon")),
            (Kind::Portable, true),
        ]
        .into_iter()
        .filter_map(|(kind, present)| present.then_some(Self(kind)))
    }

    /// The fastest that this processor has.
    #[inline]
    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self(Kind::Portable))
    }

    /// Whether this processor has AVX2, with the FMA and F16C that come with it.
    #[cfg(target_arch = "x86_64")]
    #[inline]
    pub fn has_avx2() -> bool {
        use std::arch::is_x86_feature_detected as has;
        has!("avx2") && has!("fma") && has!("f16c")
    }

    /// The bytes of a register.
    pub fn register_bytes(self) -> usize {
        4 * self.routines(Scalar::F32).lanes
    }

    /// For microkernels that find `b` stored as this type. They compute in it, or in `f32` if it is a half.
    #[inline]
    pub(crate) fn routines(self, b: Scalar) -> &'static Routines {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => Routines::of::<Avx512, Avx2>(b),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => Routines::of::<Avx2, Avx2>(b),
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => Routines::of::<Neon, Neon>(b),
            Kind::Portable => Routines::of::<Portable, Portable>(b),
        }
    }

    /// The same in any semiring.
    #[inline]
    pub(crate) fn routines_over(self, semiring: Semiring, b: Scalar) -> &'static Routines {
        if semiring == Semiring::PlusTimes { self.routines(b) } else { semirings::routines(self, semiring, b) }
    }

    /// Compiles the routines of a tropical semiring.
    pub(super) fn tropical<O: Tropical<T>, T: EverywhereReal>(self) -> Routines {
        let ordinary = self.routines(O::SCALAR);
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => ordinary.computing_as::<Avx512, Avx2, Over<In<O, T>, false>>(),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => ordinary.computing_as::<Avx2, Avx2, Over<In<O, T>, false>>(),
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => ordinary.computing_as::<Neon, Neon, Over<In<O, T>, false>>(),
            Kind::Portable => ordinary.computing_as::<Portable, Portable, Over<In<O, T>, false>>(),
        }
    }
}

macro_rules! everywhere_real {
    ($($simd:ident)*) => {
        /// A type that every instruction set of the target computes in.
        pub(super) trait EverywhereReal: Real<Portable> $(+ Real<$simd>)* {}

        impl<T: Real<Portable> $(+ Real<$simd>)*> EverywhereReal for T {}
    };
}

cfg_select! {
    target_arch = "x86_64" => { everywhere_real!(Avx512 Avx2); }
    target_arch = "aarch64" => { everywhere_real!(Neon); }
    _ => { everywhere_real!(); }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:?}", self.0).to_lowercase())
    }
}

/// One instruction set's routines for one element type, and what planning needs to know of them.
pub(crate) struct Routines {
    /// The type that they compute in, and its size.
    pub(crate) scalar: Scalar,
    pub(crate) size: usize,
    /// The elements in a register.
    pub(crate) lanes: usize,
    pub(crate) shapes: Shapes,
    pub(crate) microkernels: fn(Shape) -> [Entry<Pass>; 2],
    pub(crate) transfers: Transfers,
    pub(crate) elementwise: fn(Primitive, Scalar) -> Entry<Call>,
}

impl Routines {
    /// The same routines with the arithmetic of `N`, which has the same size. Those that only move bits are shared.
    fn computing_as<S: Simd, Narrow: Simd, N: Number<S> + Number<Narrow>>(&self) -> Self {
        let (shapes, transfers) = (Compiled::<S, N>::SHAPES, self.transfers.updating_as::<S, Narrow, N>());
        Self { shapes, microkernels: microkernel::entries::<S, N>, transfers, ..*self }
    }

    fn of<S: Simd, Narrow: Simd>(b: Scalar) -> &'static Self
    where
        f32: Real<S> + Real<Narrow>,
        f64: Real<S> + Real<Narrow>,
        i32: Real<S> + Real<Narrow>,
        i64: Real<S> + Real<Narrow>,
    {
        type Single = Over<f32, false>;
        type Double = Over<f64, false>;
        type Quad = Over<f64, true>;
        match b {
            Scalar::F32 => const { &Self::new::<S, Narrow, Single, Single, Single>(Scalar::F32) },
            Scalar::F64 => const { &Self::new::<S, Narrow, Double, Double, Double>(Scalar::F64) },
            Scalar::Complex32 => {
                const { &Self::new::<S, Narrow, Over<f32, true>, Over<f32, true>, Double>(Scalar::Complex32) }
            }
            Scalar::Complex64 => const { &Self::new::<S, Narrow, Quad, Quad, Quad>(Scalar::Complex64) },
            Scalar::I32 => const { &Self::new::<S, Narrow, Over<i32, false>, Over<i32, false>, Single>(Scalar::I32) },
            Scalar::I64 => const { &Self::new::<S, Narrow, Over<i64, false>, Over<i64, false>, Double>(Scalar::I64) },
            #[cfg(feature = "half")]
            Scalar::F16 => const { &Self::new::<S, Narrow, Halves<false>, Single, Single>(Scalar::F32) },
            #[cfg(feature = "half")]
            Scalar::Bf16 => const { &Self::new::<S, Narrow, Halves<true>, Single, Single>(Scalar::F32) },
            #[cfg(not(feature = "half"))]
            Scalar::F16 | Scalar::Bf16 => unreachable!("halves need the feature `half`"),
        }
    }

    /// Microkernels work on `Multiplied`, and transfers on `Moved`. Those that only copy bits work on `Copied`, which
    /// all types of one size share, so that they are compiled once.
    const fn new<S: Simd, Narrow: Simd, Multiplied, Moved, Copied>(scalar: Scalar) -> Self
    where
        Multiplied: Number<S>,
        Moved: Number<S> + Number<Narrow>,
        Copied: Number<S> + Number<Narrow>,
        f32: Real<S>,
        f64: Real<S>,
        i32: Real<S>,
        i64: Real<S>,
    {
        Self {
            scalar,
            size: Multiplied::SIZE,
            lanes: S::BYTES / Multiplied::SIZE,
            shapes: Compiled::<S, Multiplied>::SHAPES,
            microkernels: microkernel::entries::<S, Multiplied>,
            transfers: Transfers::of::<S, Narrow, Moved, Copied>(),
            elementwise: primitives::entry::<S>,
        }
    }
}
