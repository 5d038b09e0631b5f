//! Binary exponents of floats, and multiplying by powers of two, which rounds nothing.

use std::ops::{Add, Sub};

use einfold_cpu::{Survey, survey};
use einfold_ir::{Scalar, Unary};

/// A binary exponent that is kept apart from its number. It is a float, since it must have room for that of `exp(x)`
/// with any finite `x`, and for the same reason it holds half of the exponent.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Power(f64);

impl Power {
    pub(super) const ZERO: Self = Self(0.0);
    const LN_4: f64 = 2.0 * std::f64::consts::LN_2;

    #[inline]
    pub(super) fn new(exponent: i64) -> Self {
        Self(exponent as f64 / 2.0)
    }

    /// The exponent, cut off far beyond any type's range but where sums of a few cannot overflow.
    #[inline]
    pub(super) fn whole(self) -> i64 {
        ((2.0 * self.0) as i64).clamp(-1 << 60, 1 << 60)
    }

    /// The natural logarithm of its power of two.
    #[inline]
    pub(super) fn ln(self) -> f64 {
        self.0 * Self::LN_4
    }

    /// For a finite `x`: a `rest` between -1 and 1, and the power, with `exp(x) = exp(rest) * 2^power`.
    pub(super) fn split_exp(x: f64) -> (f64, Self) {
        /// What `LN_4` lacks.
        const LOW: f64 = 4.638_093_627_692_599e-17;
        let half = x / Self::LN_4;
        // Beyond this, the last digit of `x` is worth more than the rest. Rounding towards zero keeps `ln` finite.
        if half.abs() > 1e15 {
            return (0.0, Self(half * (1.0 - f64::EPSILON / 2.0)));
        }
        let half = (2.0 * half).round() / 2.0;
        ((-half).mul_add(Self::LN_4, x) - half * LOW, Self(half))
    }
}

impl Add for Power {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Power {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

/// Zero if it is too small, and infinite if it is too large.
pub(super) fn power_of_two(exponent: i64) -> f64 {
    match exponent {
        ..-1074 => 0.0,
        -1074..-1022 => f64::from_bits(1 << (exponent + 1074)),
        -1022..1024 => f64::from_bits(((exponent + 1023) as u64) << 52),
        1024.. => f64::INFINITY,
    }
}

/// `value * 2^exponent`, where the factor may be out of range although the product is not.
pub(crate) fn times_power_of_two(value: f64, exponent: i64) -> f64 {
    // This takes any finite number to infinity or to zero.
    let exponent = exponent.clamp(-2100, 2100);
    value * power_of_two(exponent / 3) * power_of_two(exponent / 3) * power_of_two(exponent - exponent / 3 * 2)
}

/// `floor(log2(|value|))`, for a finite number other than zero.
#[inline]
pub(super) fn of(value: f64) -> i64 {
    match value.abs().to_bits() {
        bits if bits >> 52 == 0 => i64::from(bits.ilog2()) - 1074,
        bits => (bits >> 52) as i64 - 1023,
    }
}

/// The exponents of the least and the greatest normal number of a type's real parts.
pub(super) fn limits(scalar: Scalar) -> [i64; 2] {
    if scalar.part().unwrap_or(scalar) == Scalar::F32 { [-126, 127] } else { [-1022, 1023] }
}

/// The sizes of some real numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    /// The least and the greatest exponent of those that are finite and not zero, if there are any.
    pub(super) exponents: Option<[i64; 2]>,
    pub(super) has_zero: bool,
    /// Whether one is infinite or NaN.
    pub(super) has_infinite: bool,
}

impl Range {
    pub(super) const EMPTY: Self = Self { exponents: None, has_zero: false, has_infinite: false };

    /// The range of one number, `value * 2^exponent`.
    #[inline]
    pub(super) fn of(value: f64, exponent: i64) -> Self {
        let exponents = (value.is_finite() && value != 0.0).then(|| [of(value) + exponent; 2]);
        Self { exponents, has_zero: value == 0.0, has_infinite: !value.is_finite() }
    }

    #[inline]
    pub(super) fn join(self, other: Self) -> Self {
        let both = self.exponents.zip(other.exponents).map(|(x, y)| [x[0].min(y[0]), x[1].max(y[1])]);
        Self {
            exponents: both.or(self.exponents).or(other.exponents),
            has_zero: self.has_zero || other.has_zero,
            has_infinite: self.has_infinite || other.has_infinite,
        }
    }

    /// The range after multiplying by `2^shift`.
    pub(super) fn shifted(self, shift: i64) -> Self {
        Self { exponents: self.exponents.map(|it| it.map(|exponent| exponent + shift)), ..self }
    }
}

impl From<Survey> for Range {
    fn from(Survey { bounds, smallest, has_zero, has_infinite }: Survey) -> Self {
        let exponents = smallest.zip(bounds).map(|(smallest, [low, high])| [smallest, high.max(-low)].map(of));
        Self { exponents, has_zero, has_infinite }
    }
}

/// A dense run of `f32` or `f64`.
pub(super) enum Reals<'a> {
    Single(&'a mut [f32]),
    Double(&'a mut [f64]),
}

macro_rules! each_type {
    ($reals:expr, |$parts:ident: $real:ident| $body:expr) => {
        match $reals {
            Reals::Single($parts) => {
                type $real = f32;
                $body
            }
            Reals::Double($parts) => {
                type $real = f64;
                $body
            }
        }
    };
}

#[allow(clippy::useless_conversion, reason = "each body is also compiled for `f32`")]
impl Reals<'_> {
    /// # Safety
    /// So many bytes at `start` are floats or complex numbers of this type, and nothing else uses them.
    pub(super) unsafe fn new(scalar: Scalar, start: *mut u8, bytes: usize) -> Self {
        // SAFETY: passed on to the caller.
        unsafe {
            match scalar.part().unwrap_or(scalar) {
                Scalar::F32 => Self::Single(std::slice::from_raw_parts_mut(start.cast(), bytes / 4)),
                _ => Self::Double(std::slice::from_raw_parts_mut(start.cast(), bytes / 8)),
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        each_type!(self, |parts: _Real| parts.len())
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> f64 {
        each_type!(self, |parts: _Real| parts[index].into())
    }

    #[inline]
    pub(super) fn set(&mut self, index: usize, value: f64) {
        each_type!(self, |parts: Real| parts[index] = value as Real);
    }

    fn scalar(&self) -> Scalar {
        if let Self::Single(_) = self { Scalar::F32 } else { Scalar::F64 }
    }

    pub(super) fn survey(&self) -> Survey {
        // SAFETY: these are its floats.
        each_type!(self, |parts: _Real| unsafe { survey(self.scalar(), parts.as_ptr().cast(), size_of_val(*parts)) })
    }

    pub(super) fn range(&self) -> Range {
        self.survey().into()
    }

    /// Sets each to the reciprocal of another's, with zero for that of zero. Both have one type and length.
    pub(super) fn set_reciprocals(&mut self, of: &Reals<'_>) {
        macro_rules! invert {
            ($to:ident, $from:ident) => {
                $to.iter_mut().zip(&**$from).for_each(|(to, &from)| *to = if from == 0.0 { 0.0 } else { from.recip() })
            };
        }
        match (self, of) {
            (Self::Single(to), Reals::Single(from)) => invert!(to, from),
            (Self::Double(to), Reals::Double(from)) => invert!(to, from),
            _ => unreachable!("they have one type"),
        }
    }

    /// Replaces each `x` by `function(x - origin) * factor + addend`. The first two numbers are rounded to the type.
    pub(super) fn map(&mut self, function: Unary, [origin, factor, addend]: [f64; 3]) {
        let scalar = self.scalar();
        each_type!(self, |parts: Real| {
            let mut arguments = [0.0 as Real; 128];
            for parts in parts.chunks_mut(arguments.len()) {
                arguments.iter_mut().zip(&*parts).for_each(|(argument, part)| *argument = part - origin as Real);
                let (from, bytes) = (arguments.as_ptr().cast(), size_of_val(parts));
                // SAFETY: both hold at least so many floats of this type.
                unsafe { einfold_cpu::map(function, scalar, from, parts.as_mut_ptr().cast(), bytes) };
                if [factor, addend] != [1.0, 0.0] {
                    parts.iter_mut().for_each(|part| *part = (f64::from(*part * factor as Real) + addend) as Real);
                }
            }
        });
    }

    /// Multiplies all by `2^shift`.
    pub(super) fn shift(&mut self, shift: i64) {
        // Each factor is a normal number, and no product lies beyond the first or the last.
        let limit = each_type!(&*self, |_parts: Real| i64::from(Real::MAX_EXP) - 2);
        // Any larger shift also takes every finite number to zero or to infinity.
        let mut left = shift.clamp(-2200, 2200);
        while left != 0 {
            let now = left.clamp(-limit, limit);
            each_type!(self, |parts: Real| parts.iter_mut().for_each(|part| *part *= power_of_two(now) as Real));
            left -= now;
        }
    }
}
