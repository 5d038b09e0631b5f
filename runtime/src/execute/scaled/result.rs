//! A result whose exponents are still apart, and what becomes of it.

use einfold_ir::{BUFFER_ALIGN, Scalar, Shape, Unary};

use super::buffer::{self, Buffer, Own};
use super::exponent::{Power, Reals, limits};
use super::wide::Wide;
use crate::Error;
use crate::memory::{self, Scratch};
use crate::operand::Compute;

/// A row-major result of a float or complex type.
pub(crate) struct Unrounded<C> {
    pub(super) mantissas: Vec<C>,
    pub(crate) shape: Shape,
    pub(super) exponents: Exponents,
}

pub(super) enum Exponents {
    Shared(Power),
    /// One for each real part.
    Own(Vec<Own>),
}

impl<C: Compute> Unrounded<C> {
    const REAL: Scalar = if let Some(part) = C::SCALAR.part() { part } else { C::SCALAR };

    fn parts(&mut self) -> (Reals<'_>, &Exponents) {
        let bytes = size_of_val(&self.mantissas[..]);
        // SAFETY: these are the vector's elements, and it is borrowed.
        (unsafe { Reals::new(Self::REAL, self.mantissas.as_mut_ptr().cast(), bytes) }, &self.exponents)
    }

    /// Rescales the mantissas to one shared exponent, and returns it. Their greatest part is then from 1 to 2,
    /// unless the least would lose digits.
    pub(crate) fn share_exponent(mut self) -> Result<(Vec<C>, i64), Error> {
        let (reals, exponents) = self.parts();
        let exponent = exponents.share(reals, Self::REAL)?;
        Ok((self.mantissas, exponent))
    }

    /// The natural logarithms of real numbers.
    pub(crate) fn into_logarithms(mut self) -> Vec<C> {
        let (reals, exponents) = self.parts();
        exponents.take_logarithms(reals, Self::REAL);
        self.mantissas
    }

    /// The reciprocals of real numbers, with zero for that of zero.
    pub(crate) fn reciprocals(&mut self) -> Result<Weights, Error> {
        let (reals, exponents) = self.parts();
        let (range, [_, most]) = (reals.range(), limits(Self::REAL));
        if let Exponents::Shared(exponent) = *exponents
            && range.exponents.is_none_or(|it| it.iter().all(|it| it.abs() < most - 2))
        {
            let ((weights, buffer), bytes) =
                (Weights::zeros(Self::REAL, reals.len(), 0)?, reals.len() * Self::REAL.size());
            // SAFETY: the weights have room for a header and so many bytes, and nothing else has them yet.
            unsafe {
                let mut reciprocals = Reals::new(Self::REAL, buffer.elements, bytes);
                reciprocals.set_reciprocals(&reals);
                buffer.settle(Power::ZERO - exponent, reciprocals.range(), bytes);
            }
            return Ok(weights);
        }
        Weights::new(Self::REAL, reals.len(), &|index| match exponents.value(&reals, index) {
            Wide { mantissa: 0.0, .. } => Wide::ZERO,
            Wide { mantissa, exponent } => Wide { mantissa: mantissa.recip(), exponent: Power::ZERO - exponent },
        })
    }
}

impl Exponents {
    fn value(&self, reals: &Reals<'_>, index: usize) -> Wide {
        let exponent = match self {
            Self::Shared(exponent) => *exponent,
            Self::Own(exponents) => exponents[index].0,
        };
        Wide::new(reals.get(index), exponent)
    }

    fn share(&self, mut reals: Reals<'_>, real: Scalar) -> Result<i64, Error> {
        let (top, range) = match self {
            Self::Shared(exponent) => (*exponent, reals.range()),
            Self::Own(exponents) => buffer::range_with(&reals, exponents),
        };
        let (Some(exponents), shift) = (range.exponents, buffer::shift_towards(range, real, 0)) else { return Ok(0) };
        match self {
            Self::Own(_) if !buffer::fits(range, real) => {
                return Err(Error::Range { exponents: exponents.map(|it| it + top.whole()) });
            }
            Self::Own(exponents) => buffer::apply(&mut reals, exponents, top - Power::new(shift)),
            Self::Shared(_) => reals.shift(shift),
        }
        Ok(top.whole() - shift)
    }

    fn take_logarithms(&self, mut reals: Reals<'_>, real: Scalar) {
        let Self::Shared(exponent) = *self else {
            return (0..reals.len()).for_each(|index| reals.set(index, self.value(&reals, index).ln()));
        };
        // Numbers that the type can hold are formed first, so that no two large logarithms cancel.
        let (range, [least, most]) = (reals.range(), limits(real));
        let holds = range.shifted(exponent.whole()).exponents.is_none_or(|[low, high]| low >= least && high <= most);
        let shift = if holds { exponent.whole() } else { buffer::shift_towards(range, real, 0) };
        reals.shift(shift);
        reals.map(Unary::Ln, [0.0, 1.0, if holds { 0.0 } else { (exponent - Power::new(shift)).ln() }]);
    }
}

/// What a backward pass multiplies the cotangent by, with the exponent apart. It has the form of an intermediate.
pub(crate) struct Weights {
    memory: Vec<u64>,
    real: Scalar,
}

impl Weights {
    /// One number of a float or complex type.
    pub(crate) fn power_of_two(scalar: Scalar, exponent: i64) -> Result<Self, Error> {
        let (real, parts) = (scalar.part().unwrap_or(scalar), [Wide::new(1.0, Power::new(exponent)), Wide::ZERO]);
        Self::new(real, scalar.size() / real.size(), &|index| parts[index])
    }

    /// With room for so many real parts, and so many exponents of their own. The buffer is for writing them.
    fn zeros(real: Scalar, parts: usize, exponents: usize) -> Result<(Self, Buffer), Error> {
        let words = (BUFFER_ALIGN + parts * real.size() + exponents * size_of::<Own>()).div_ceil(size_of::<u64>());
        let (mut memory, _) = memory::new_result::<u64>(words, 0, &mut Scratch::new(None))?;
        memory.resize(words, 0);
        let elements = memory.as_mut_ptr().cast::<u8>().wrapping_add(BUFFER_ALIGN);
        Ok((Self { memory, real }, Buffer { elements, real }))
    }

    fn new(real: Scalar, parts: usize, part: &dyn Fn(usize) -> Wide) -> Result<Self, Error> {
        let ((weights, buffer), bytes) = (Self::zeros(real, parts, parts)?, parts * real.size());
        // SAFETY: the memory has room for a header, the parts and their own exponents.
        unsafe {
            (0..parts).for_each(|index| buffer.write(bytes, index * real.size(), part(index)));
            buffer.settle_own(bytes);
        }
        Ok(weights)
    }

    /// The address of the first, for reading.
    pub(crate) fn origin(&self) -> *mut u8 {
        self.memory.as_ptr().cast::<u8>().cast_mut().wrapping_add(BUFFER_ALIGN)
    }

    pub(super) fn buffer(&self) -> Buffer {
        Buffer { elements: self.origin(), real: self.real }
    }
}
