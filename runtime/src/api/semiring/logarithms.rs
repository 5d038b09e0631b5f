//! Log-sum-exp, as ordinary products with the exponent apart.

use einfold_ir::{Axes, Axis, Layout, for_each_offset, merge};

use super::Semiring;
use super::sealed::{Evaluated, Evaluates};
use crate::Error;
use crate::execute::scaled::{self, Unrounded};
use crate::execute::{Exponent, Key, Options, Tensors};
use crate::operand::{Compute, Operands, Output};
use crate::plan::{Origin, Record, Request};

/// The logarithm of the sum of products, from the logarithms of the factors: partition functions and likelihoods. Its zero
/// is minus infinity. Nothing overflows or vanishes on the way, however far apart the numbers lie.
#[derive(Clone, Copy, Debug)]
pub struct LogSumExp;

impl Semiring<f32> for LogSumExp {}
impl Semiring<f64> for LogSumExp {}

impl<T: Compute> Evaluates<T> for LogSumExp {
    const NAME: &str = "LogSumExp";
    const KERNELS: einfold_ir::Semiring = einfold_ir::Semiring::PlusTimes;

    unsafe fn eval<'a>(
        request: &Request<'a>,
        operands: &impl Operands,
        records: bool,
    ) -> Result<Evaluated<'a, T>, Error> {
        let mut sums = sums::<T>(request, operands)?;
        // The derivative of a logarithm is the reciprocal.
        let record =
            if records { Record::Weights(sums.reciprocals()?, Exponent::OfLogarithms) } else { Record::Nothing };
        Ok(Evaluated(sums.shape.clone(), sums.into_logarithms(), record))
    }

    unsafe fn eval_into<O: Output + ?Sized>(
        request: &Request<'_>,
        operands: &impl Operands,
        output: &mut O,
    ) -> Result<(), Error> {
        let origin = output.origin_mut().cast::<T>();
        let layout = request.output_layout(&Tensors { operands, output: Some(&*output) }.layouts())?;
        let logarithms = sums::<T>(request, operands)?.into_logarithms();
        if logarithms.is_empty() {
            return Ok(());
        }
        let dense = Layout::row_major("the result", T::SCALAR, &layout.shape())?;
        let both = dense.axes.iter().zip(&layout.axes).rev();
        let mut axes: Axes<2> = both.map(|(from, to)| Axis { extent: from.0, strides: [from.1, to.1] }).collect();
        merge(&mut axes);
        let run = if axes.first().is_some_and(|it| it.strides == [1; 2]) { axes.remove(0).extent } else { 1 };
        // SAFETY: the output has the result's shape, and the caller vouches for its type.
        for_each_offset(&axes, [0; 2], &mut |[from, to]| unsafe {
            origin.offset(to).copy_from_nonoverlapping(logarithms[from as usize..][..run].as_ptr(), run);
        });
        Ok(())
    }
}

/// The sums of the products of the operands' exponentials.
fn sums<T: Compute>(request: &Request<'_>, operands: &impl Operands) -> Result<Unrounded<T>, Error> {
    let options = Options { exponent: Exponent::OfLogarithms, ..request.options_for_new::<T, T>() };
    match (scaled::eval(request, operands, options), request.origin) {
        // Further slices would give those of a part other numbers.
        (Err(Error::MemoryLimit { .. }), Origin::Plan(plan, [0, end])) if end == plan.slices() => {
            let finer = plan.for_logarithms(T::SCALAR)?;
            scaled::eval(&Request { origin: Origin::Plan(&finer, [0, finer.slices()]), ..*request }, operands, options)
        }
        (result, _) => result,
    }
}
