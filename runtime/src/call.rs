//! The value that `einsum!` makes, and the ways to evaluate it.

use std::fmt;
use std::marker::PhantomData;

use einfold_cpu::{Beta, Update};
use ndarray::ArrayD;

use crate::element::Sealed;
use crate::execute::{Request, Source};
use crate::operand::{Operands, Output, Uniform};
use crate::result::ResultRank;
use crate::site::{Accepts, Counted, Fills, Notation, Unchecked, Written};
use crate::{Element, Error, Plan};

/// What `einsum!` gives when it has no operands.
pub type Einsum<E = Unchecked> = Call<'static, E>;

/// An equation, ready to be evaluated on any operands that fit it.
pub struct Call<'a, E = Unchecked> {
    request: Request<'a>,
    equation: PhantomData<fn() -> E>,
}

impl<E: Written> Call<'static, E> {
    /// The value of the equation `E`.
    pub const fn new() -> Self {
        Self::from_source(Source::Site(E::SITE))
    }
}

impl<'a, E: Notation> Call<'a, E> {
    pub(crate) const fn from_source(source: Source<'a>) -> Self {
        Self { request: Request { source }, equation: PhantomData }
    }

    /// Computes a new row-major result.
    #[inline]
    pub fn eval<T, L>(&self, operands: L) -> Result<<E::Rank as ResultRank>::Of<T>, Error>
    where
        T: Element,
        L: Operands<Elements: Uniform<Element = T>>,
        E: Accepts<L::Shapes, Rank: ResultRank>,
    {
        self.request.eval(&operands, E::Rank::wrap)
    }

    /// Overwrites `output` with the result.
    #[inline]
    pub fn eval_into<L, O>(&self, operands: L, output: &mut O) -> Result<(), Error>
    where
        L: Operands<Elements: Uniform<Element = O::Element>>,
        O: Output + ?Sized,
        E: Accepts<L::Shapes> + Fills<O::Shape>,
    {
        // SAFETY: this update holds no address.
        unsafe { self.request.update(&operands, output, Update::OVERWRITE) }
    }

    /// Sets `output` to `alpha * result + beta * output`.
    #[inline]
    pub fn accumulate<T, L, O>(&self, alpha: T, operands: L, beta: T, output: &mut O) -> Result<(), Error>
    where
        T: Element,
        L: Operands<Elements: Uniform<Element = T>>,
        O: Output<Element = T> + ?Sized,
        E: Accepts<L::Shapes> + Fills<O::Shape>,
    {
        let old = match beta {
            _ if beta == T::ADDITIVE_IDENTITY => Beta::Zero,
            _ if beta == T::MULTIPLICATIVE_IDENTITY => Beta::One,
            _ => Beta::By((&raw const beta).cast()),
        };
        let update = Update::new((alpha != T::MULTIPLICATIVE_IDENTITY).then_some((&raw const alpha).cast()), old);
        // SAFETY: both factors have the output's type, and outlive the call.
        unsafe { self.request.update(&operands, output, update) }
    }

    /// The plan for operands of these shapes.
    pub fn plan(&self, shapes: &[impl AsRef<[usize]>]) -> Result<Plan, Error> {
        Ok(self.request.source.plan(&shapes.iter().map(AsRef::as_ref).collect::<Vec<_>>())?.into_owned())
    }

    /// The steps and kernels that `eval` would run.
    pub fn explain<L: Operands<Elements: Uniform>>(&self, operands: L) -> Result<String, Error> {
        self.request.explain(&operands, <L::Elements as Uniform>::Element::SCALAR)
    }

    /// The scalar products of the best path.
    pub const fn products(&self) -> u128
    where
        E: Counted,
    {
        E::PRODUCTS
    }
}

impl<E> Clone for Call<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Call<'_, E> {}

impl<E> fmt::Debug for Call<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").finish_non_exhaustive()
    }
}

/// Evaluates an equation that is known only at run time.
pub fn einsum<T: Element>(equation: &str, operands: impl Operands<Elements: Uniform<Element = T>>) -> Result<ArrayD<T>, Error> {
    Call::<Unchecked>::from_source(Source::Text(equation)).eval(operands)
}
