//! The few vector operations that the kernels are written in, and their bindings to each instruction set.
//!
//! A register is a row of 16-byte *pieces*. Shuffles stay within a piece, where they are cheap on every processor.
//!
//! Every method is unsafe on the same two conditions: the processor has the instruction set, and pointers are valid
//! for the bytes that the method names. None needs alignment beyond the element's.

#![allow(unsafe_op_in_unsafe_fn, reason = "each body is an intrinsic under its method's own conditions")]

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;

#[cfg(feature = "half")]
use half::slice::HalfFloatSliceExt;

use crate::Update;
use crate::ahead::Ahead;

/// The bytes of one piece of a register.
pub(crate) const PIECE: usize = 16;

/// The bytes of the widest register, and of a cache line.
pub(crate) const LINE: usize = 64;

/// The bytes of the smallest page of memory.
pub(crate) const PAGE: usize = 4096;

/// A vector register, as bits.
pub(crate) trait Simd: Copy {
    const BYTES: usize = size_of::<Self>();
    /// How many registers a tile may count on.
    const REGISTERS: usize;
    /// Whether a partial access costs no more than a whole one.
    const FREE_MASKS: bool = false;

    type Mask: Copy;

    /// Runs a routine, compiled for this instruction set.
    unsafe fn enter<R: Routine<Self>>(
        plan: &R::Plan,
        a: *const u8,
        b: *const u8,
        out: *mut u8,
        update: &Update,
        ahead: Option<&mut Ahead<'_>>,
    );

    unsafe fn zero() -> Self;

    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        from.cast::<Self>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        to.cast::<Self>().write_unaligned(self);
    }

    /// Selects the first `bytes`, a multiple of 4 up to [`Self::BYTES`].
    unsafe fn mask(bytes: usize) -> Self::Mask;

    /// Reads only the selected bytes. The others are zero.
    unsafe fn load_masked(from: *const u8, mask: Self::Mask) -> Self;

    unsafe fn store_masked(self, to: *mut u8, mask: Self::Mask);

    /// Reads piece `i` from `base + offsets[i * stride]`.
    unsafe fn load_pieces(base: *const u8, offsets: *const isize, stride: usize) -> Self;

    /// Interleaves the `SIZE`-byte lanes of each piece: the low halves, then the high halves. `SIZE` is 4 or 8.
    unsafe fn zip<const SIZE: usize>(self, other: Self) -> [Self; 2];

    /// Exchanges each even `SIZE`-byte lane with the next.
    unsafe fn swap_pairs<const SIZE: usize>(self) -> Self;

    /// Doubles each even `SIZE`-byte lane, then each odd one.
    unsafe fn spread_pairs<const SIZE: usize>(self) -> [Self; 2];

    /// Moves the upper half of the first `2 * half` bytes down, where `half` is at least a piece.
    unsafe fn upper(self, half: usize) -> Self;

    /// Widens a `bf16`, or else an `f16`, into each word that `mask` selects.
    #[cfg(feature = "half")]
    unsafe fn load_halves<const BRAIN: bool>(from: *const u16, mask: Option<Self::Mask>) -> Self;

    /// Converts one register's worth, rounding to nearest even.
    #[cfg(feature = "half")]
    #[inline(always)]
    unsafe fn narrow_f16(from: *const f32, to: *mut half::f16) {
        let mut values = [half::f16::ZERO; LINE / 4];
        values[..Self::BYTES / 4].convert_from_f32_slice(std::slice::from_raw_parts(from, Self::BYTES / 4));
        to.copy_from_nonoverlapping(values.as_ptr(), Self::BYTES / 4);
    }
}

/// Arithmetic on a register whose lanes are of this type.
pub(crate) trait Real<S: Simd>: Copy {
    /// If so, arithmetic wraps.
    const INTEGER: bool;

    unsafe fn splat(self) -> S;
    unsafe fn add(a: S, b: S) -> S;
    unsafe fn mul(a: S, b: S) -> S;
    /// `a * b + c`, fused where the instruction set can.
    unsafe fn mul_add(a: S, b: S, c: S) -> S;
}

/// A loop that is written once and compiled for each instruction set.
///
/// Implementations are `#[inline(always)]` and hold no closure over vectors, which would be compiled without it.
pub(crate) trait Routine<S: Simd> {
    type Plan;

    unsafe fn run(
        plan: &Self::Plan,
        a: *const u8,
        b: *const u8,
        out: *mut u8,
        update: &Update,
        ahead: Option<&mut Ahead<'_>>,
    );
}

/// A compiled [`Routine`].
pub(crate) type Entry<Plan> = unsafe fn(&Plan, *const u8, *const u8, *mut u8, &Update, Option<&mut Ahead<'_>>);

/// Defines [`Simd::enter`], with the attribute that compiles it for an instruction set.
macro_rules! enter {
    ($(#[$attribute:meta])*) => {
        $(#[$attribute])*
        unsafe fn enter<R: $crate::simd::Routine<Self>>(
            plan: &R::Plan,
            a: *const u8,
            b: *const u8,
            out: *mut u8,
            update: &$crate::Update,
            ahead: Option<&mut $crate::ahead::Ahead<'_>>,
        ) {
            R::run(plan, a, b, out, update, ahead);
        }
    };
}
use enter;

/// Binds [`Real`] to an instruction set's intrinsics, which work on the register as another type of the same size.
macro_rules! real {
    ($real:ty, $simd:ty, $splat:expr, $add:expr, $mul:expr) => {
        real!($real, $simd, $splat, $add, $mul, unfused);
    };
    (@mul_add $real:ty, unfused, $a:ident $b:ident $c:ident) => {
        <$real as $crate::simd::Real<_>>::add(<$real as $crate::simd::Real<_>>::mul($a, $b), $c)
    };
    (@mul_add $real:ty, $fused:tt, $a:ident $b:ident $c:ident) => {
        std::mem::transmute($fused(std::mem::transmute($a), std::mem::transmute($b), std::mem::transmute($c)))
    };
    ($real:ty, $simd:ty, $splat:expr, $add:expr, $mul:expr, $mul_add:tt) => {
        #[allow(clippy::missing_transmute_annotations, clippy::useless_transmute, reason = "the intrinsic decides")]
        impl $crate::simd::Real<$simd> for $real {
            const INTEGER: bool = 0.5 as $real == 0 as $real;

            #[inline(always)]
            unsafe fn splat(self) -> $simd {
                std::mem::transmute($splat(self))
            }

            #[inline(always)]
            unsafe fn add(a: $simd, b: $simd) -> $simd {
                std::mem::transmute($add(std::mem::transmute(a), std::mem::transmute(b)))
            }

            #[inline(always)]
            unsafe fn mul(a: $simd, b: $simd) -> $simd {
                std::mem::transmute($mul(std::mem::transmute(a), std::mem::transmute(b)))
            }

            #[inline(always)]
            unsafe fn mul_add(a: $simd, b: $simd, c: $simd) -> $simd {
                real!(@mul_add $real, $mul_add, a b c)
            }
        }
    };
}
use real;

macro_rules! prefetch {
    ($(#[$doc:meta])* $name:ident, $hint:ident, $instruction:literal) => {
        $(#[$doc])*
        #[inline(always)]
        pub(crate) fn $name(address: *const u8) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: SSE is part of x86-64, and a prefetch never faults.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::$hint }>(address.cast());
            }
            #[cfg(target_arch = "aarch64")]
            // SAFETY: a prefetch never faults.
            unsafe {
                std::arch::asm!($instruction, in(reg) address, options(nostack, readonly, preserves_flags));
            }
            let _ = address;
        }
    };
}

prefetch! {
    /// Asks for the line at an address, which need not be valid, in the first-level cache.
    prefetch, _MM_HINT_T0, "prfm pldl1keep, [{0}]"
}
prefetch! {
    /// Asks for it in the second-level cache.
    prefetch_far, _MM_HINT_T1, "prfm pldl2keep, [{0}]"
}

/// The same number, in a general register, with nothing known about it. Unlike `black_box` it costs no instruction.
#[inline(always)]
pub(crate) fn opaque(#[allow(unused_mut, reason = "on other targets")] mut value: isize) -> isize {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the assembly is empty.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags));
    }
    value
}

/// Copies a multiple of 4 bytes up to a piece, for instruction sets with no fast masked access.
#[inline(always)]
unsafe fn load_words(from: *const u8, bytes: usize) -> [u32; 4] {
    let mut words = [0; 4];
    for (i, word) in words.iter_mut().enumerate() {
        if 4 * i < bytes {
            *word = from.cast::<u32>().add(i).read();
        }
    }
    words
}

/// [`Simd::load_halves`] for a register of one piece, whose mask counts bytes.
#[cfg(feature = "half")]
#[inline(always)]
unsafe fn widen_halves<const BRAIN: bool>(from: *const u16, bytes: Option<usize>) -> [f32; 4] {
    let (bits, mut wide) = (load_short::<4>(from, bytes), [0.0; 4]);
    if BRAIN {
        wide = bits.map(|bits| f32::from_bits(u32::from(bits) << 16));
    } else {
        bits.map(half::f16::from_bits).convert_to_f32_slice(&mut wide);
    }
    wide
}

/// As many halves as a mask of so many bytes selects words, and then zeros.
#[cfg(feature = "half")]
#[inline(always)]
unsafe fn load_short<const N: usize>(from: *const u16, bytes: Option<usize>) -> [u16; N] {
    let Some(bytes) = bytes else { return from.cast::<[u16; N]>().read() };
    let mut halves = [0; N];
    from.copy_to_nonoverlapping(halves.as_mut_ptr(), bytes / 4);
    halves
}

/// The reverse of [`load_words`].
#[inline(always)]
unsafe fn store_words(words: [u32; 4], to: *mut u8, bytes: usize) {
    for (i, word) in words.into_iter().enumerate() {
        if 4 * i < bytes {
            to.cast::<u32>().add(i).write(word);
        }
    }
}
