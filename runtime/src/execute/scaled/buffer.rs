//! An intermediate whose exponent is kept apart, in the margins of its buffer.

use einfold_ir::{BUFFER_ALIGN, Margins, Scalar, Unary};

use super::exponent::{Power, Range, Reals, limits, times_power_of_two};
use super::wide::Wide;
use crate::execute::Exponent;

/// What lies before an intermediate's elements.
#[derive(Clone, Copy)]
pub(super) struct Header {
    /// The power of two that scales all its elements. With `None`, each real part has its own, after the elements.
    pub(super) exponent: Option<Power>,
    /// Of the elements as they are stored, if they share an exponent.
    pub(super) range: Range,
    /// Of the elements.
    bytes: usize,
}

const _: () = assert!(size_of::<Header>() <= BUFFER_ALIGN);

/// One real part's own exponent. It is aligned as the parts before it are.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct Own(pub(super) Power);

/// The margins that a program of this compute type needs.
pub(crate) fn margins(compute: Scalar, exponent: Exponent) -> Margins {
    let parts = 1 + usize::from(compute.part().is_some());
    match exponent {
        Exponent::None => Margins::default(),
        Exponent::PerTensor => Margins { header: BUFFER_ALIGN, per_element: 0 },
        Exponent::PerElement | Exponent::OfLogarithms => {
            Margins { header: BUFFER_ALIGN, per_element: parts * size_of::<Own>() }
        }
    }
}

/// An intermediate, by the address of its elements.
///
/// Its methods are sound if that is a buffer of a program with [`margins`], of which only the op that is running
/// writes any, and if those that mention own exponents are called only if it has room for those.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub(super) elements: *mut u8,
    /// The type of a real part.
    pub(super) real: Scalar,
}

#[allow(unsafe_op_in_unsafe_fn, reason = "the type's docs have the conditions")]
impl Buffer {
    pub(super) unsafe fn header(self) -> Header {
        self.elements.sub(BUFFER_ALIGN).cast::<Header>().read()
    }

    pub(super) unsafe fn set_header(self, exponent: Option<Power>, range: Range, bytes: usize) {
        self.elements.sub(BUFFER_ALIGN).cast::<Header>().write(Header { exponent, range, bytes });
    }

    unsafe fn own_exponent(self, bytes: usize, offset: usize) -> *mut Own {
        self.elements.add(bytes).cast::<Own>().add(offset / self.real.size())
    }

    /// The real part at an offset in bytes.
    #[inline]
    pub(super) unsafe fn read(self, header: &Header, offset: usize) -> Wide {
        let exponent = header.exponent.unwrap_or_else(|| self.own_exponent(header.bytes, offset).read().0);
        Wide::new(crate::operand::read(self.elements.add(offset), 0, self.real), exponent)
    }

    /// Writes a real part with its own exponent, in a buffer of so many bytes of elements.
    #[inline]
    pub(super) unsafe fn write(self, bytes: usize, offset: usize, value: Wide) {
        let Wide { mantissa, exponent } = Wide::new(value.mantissa, value.exponent);
        Reals::new(self.real, self.elements.add(offset), self.real.size()).set(0, mantissa);
        self.own_exponent(bytes, offset).write(Own(exponent));
    }

    /// Records the exponent of elements that have just been written, and moves them away from the ends of their range.
    pub(super) unsafe fn settle(self, exponent: Power, range: Range, bytes: usize) {
        // A small shift would not be worth a pass over the elements.
        let shift =
            Some(centring_shift(range, self.real)).filter(|it| it.abs() > limits(self.real)[1] / 16).unwrap_or(0);
        Reals::new(self.real, self.elements, bytes).shift(shift);
        self.set_header(Some(exponent - Power::new(shift)), range.shifted(shift), bytes);
    }

    /// The same for elements that each have their own exponent. If one exponent will do for all, they get it.
    pub(super) unsafe fn settle_own(self, bytes: usize) {
        let mut reals = Reals::new(self.real, self.elements, bytes);
        let exponents = std::slice::from_raw_parts(self.own_exponent(bytes, 0), reals.len());
        let (top, range) = range_with(&reals, exponents);
        if !fits(range, self.real) {
            return self.set_header(None, range, bytes);
        }
        let shift = centring_shift(range, self.real);
        apply(&mut reals, exponents, top - Power::new(shift));
        self.set_header(Some(top - Power::new(shift)), range.shifted(shift), bytes);
    }

    /// Replaces real elements that have just been written by their exponentials, and records their exponent.
    pub(super) unsafe fn exponentiate(self, bytes: usize) {
        let mut reals = Reals::new(self.real, self.elements, bytes);
        let ([low, high], reach) =
            (reals.survey().bounds.unwrap_or([0.0; 2]), Power::new(limits(self.real)[1] - 4).ln());
        // It is one of the type's numbers, so that subtracting it rounds little or nothing.
        let middle = if low.abs().max(high.abs()) <= reach / 2.0 { 0.0 } else { low / 2.0 + high / 2.0 };
        let middle = if self.real == Scalar::F32 { f64::from(middle as f32) } else { middle };
        if (high - middle).max(middle - low) > reach {
            for offset in (0..bytes).step_by(self.real.size()) {
                self.write(bytes, offset, Wide::exp(crate::operand::read(self.elements.add(offset), 0, self.real)));
            }
            return self.settle_own(bytes);
        }
        let Wide { mantissa, exponent } = Wide::exp(middle);
        reals.map(Unary::Exp, [middle, mantissa, 0.0]);
        self.settle(exponent, reals.range(), bytes);
    }

    /// Multiplies the exponents into the elements, which may then overflow or vanish.
    pub(super) unsafe fn flatten(self) {
        let Header { exponent, range, bytes } = self.header();
        let mut reals = Reals::new(self.real, self.elements, bytes);
        match exponent {
            Some(exponent) => reals.shift(exponent.whole()),
            None => {
                let exponents = std::slice::from_raw_parts(self.own_exponent(bytes, 0), reals.len());
                apply(&mut reals, exponents, Power::ZERO);
            }
        }
        self.set_header(Some(Power::ZERO), if exponent == Some(Power::ZERO) { range } else { reals.range() }, bytes);
    }
}

/// For numbers that each have their own exponent: the greatest that counts, and their range beside that one.
pub(super) fn range_with(reals: &Reals<'_>, exponents: &[Own]) -> (Power, Range) {
    let each = || exponents.iter().enumerate().map(|(index, &Own(exponent))| (reals.get(index), exponent));
    let counting = each().filter(|it| it.0.is_finite() && it.0 != 0.0).map(|it| it.1);
    let top = counting.reduce(|top, it| if it > top { it } else { top }).unwrap_or(Power::ZERO);
    (top, each().map(|(part, exponent)| Range::of(part, (exponent - top).whole())).fold(Range::EMPTY, Range::join))
}

/// Whether some power of two makes all these numbers normal ones of a type.
pub(super) fn fits(range: Range, real: Scalar) -> bool {
    range.exponents.is_none_or(|[low, high]| high - low <= limits(real)[1] - limits(real)[0])
}

/// Makes numbers that each have their own exponent stand beside a `shared` one.
pub(super) fn apply(reals: &mut Reals<'_>, exponents: &[Own], shared: Power) {
    for (index, &Own(exponent)) in exponents.iter().enumerate() {
        reals.set(index, times_power_of_two(reals.get(index), (exponent - shared).whole()));
    }
}

/// The power of two that puts numbers evenly around 1, but leaves the greatest room for a product and a long sum.
fn centring_shift(range: Range, real: Scalar) -> i64 {
    let Some([low, high]) = range.exponents else { return 0 };
    shift_towards(range, real, ((high - low) / 2).min(limits(real)[1] / 2 - 16))
}

/// The power of two that takes the greatest exponent as near to `wanted` as it can without losing a digit.
pub(super) fn shift_towards(range: Range, real: Scalar, wanted: i64) -> i64 {
    let [least, most] = limits(real);
    range.exponents.map_or(0, |[low, high]| (wanted - high).max(least - low).min(most - high))
}
