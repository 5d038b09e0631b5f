//! Results whose exponent is carried apart.

use ndarray::ArrayD;

use crate::element::{Compute, Exact};
use crate::execute::exponent::times_power_of_two;
use crate::mode::{AllSame, Allows, Mode};
use crate::{Call, Element, Error, Operands, Plan, Unchecked};

/// The tensor `mantissa * 2^exponent`, which may be far outside the range of its element type.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaled<T> {
    /// Its largest element is of the order of 1, unless all are zero.
    pub mantissa: ArrayD<T>,
    /// It is 0 for a tensor of zeros, and for integers, which wrap as they always do.
    pub exponent: i64,
}

impl<T: Compute> Scaled<T> {
    /// The mantissa that goes with another exponent. With 0 that is the plain result, which may overflow.
    pub fn into_mantissa_for(self, exponent: i64) -> ArrayD<T> {
        let scaled = |part: f64| times_power_of_two(part, self.exponent.saturating_sub(exponent));
        self.mantissa.mapv_into(|value| match value.to_exact() {
            Exact::Float(re, im) => T::from_exact(Exact::Float(scaled(re), scaled(im))),
            Exact::Integer(_) => value,
        })
    }
}

impl<M> Call<'_, Unchecked, M> {
    /// As [`Plan::eval_scaled`].
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn eval_scaled<L: Operands>(&self, operands: L) -> Result<Scaled<M::Compute>, Error>
    where
        M: Mode<L::Elements> + Allows<L::Elements>,
    {
        self.request.eval_scaled(&operands).map(|(mantissa, exponent)| Scaled { mantissa, exponent })
    }
}

impl Plan {
    /// Computes a result in the compute type, taking a power of two out of each intermediate, so that a product of
    /// thousands of tensors neither overflows nor vanishes.
    ///
    /// ```
    /// use einfold::{Equation, Plan, ndarray::array};
    ///
    /// let plan = Plan::new(&Equation::from_labels(&[[0]; 2000], &[])?, &[[1]; 2000])?;
    /// let power = plan.eval_scaled(&vec![array![4.0_f32]; 2000])?;
    /// assert_eq!((power.mantissa[[]], power.exponent), (1.0, 4000));
    /// # Ok::<(), einfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`eval`](Self::eval). An operand near an end of its type's range is read from a scaled copy, so also if a
    /// memory limit has no room for that.
    pub fn eval_scaled<T: Element>(
        &self,
        operands: impl Operands<Elements: AllSame<Element = T>>,
    ) -> Result<Scaled<T::Compute>, Error> {
        self.call().eval_scaled(operands)
    }
}
