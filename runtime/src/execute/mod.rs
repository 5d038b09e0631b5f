//! From a call to its program, and from the program to a result. The macro, `Plan` and `einsum` all come this way.

pub(crate) mod cache;
pub(crate) mod exponent;
mod factors;
mod lookup;
mod run;
mod scaled;
mod slices;
mod source;
mod stages;

use std::borrow::Cow;

use einfold_cpu::Update;

pub use factors::Factors;
pub(crate) use lookup::Tensors;
#[cfg(feature = "cuda")]
pub(crate) use run::enqueue;
pub(crate) use source::Source;

use crate::element::Compute;
use crate::explain::Explanation;
use crate::lower::Program;
use crate::memory::{self, Scratch};
use crate::operand::{Operands, Output};
use crate::profile::{Clock, Profile};
use crate::result::ResultRank;
use crate::{Context, Element, Error, Plan};
use cache::Options;
use lookup::layouts;
use run::run;

/// An evaluation, with all that is not generic about it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(crate) source: Source<'a>,
    pub(crate) strict: bool,
    pub(crate) context: Option<&'a Context>,
    #[cfg(feature = "cuda")]
    pub(crate) device: Option<&'a crate::cuda::Device>,
}

impl<'a> Request<'a> {
    pub(crate) const fn new(source: Source<'a>) -> Self {
        Self {
            source,
            strict: false,
            context: None,
            #[cfg(feature = "cuda")]
            device: None,
        }
    }

    /// Computes a new row-major result.
    pub(crate) fn eval<T: Element, C: Compute, R: ResultRank>(
        &self,
        operands: &impl Operands,
    ) -> Result<R::Of<T>, Error> {
        #[cfg(feature = "cuda")]
        crate::cuda::check_on_host(operands)?;
        let mut shared = None;
        let program = self.program(&Tensors::without_output(operands), self.options_for_new::<T, C>(), &mut shared)?;
        let mut scratch = Scratch::new(self.context);
        let (mut elements, workspace) =
            memory::new_result::<T>(program.output_elements, program.workspace_bytes, &mut scratch)?;
        // SAFETY: the program is for these operands and a row-major result, all of whose elements it writes.
        unsafe {
            run(program, operands, elements.as_mut_ptr().cast(), workspace, &Update::OVERWRITE, self);
            elements.set_len(program.output_elements);
        }
        Ok(R::wrap(&program.output_shape, elements))
    }

    /// Writes an output.
    pub(crate) fn update<C, O>(
        &self,
        operands: &impl Operands,
        output: &mut O,
        factors: &Factors<C>,
    ) -> Result<(), Error>
    where
        C: Compute,
        O: Output + ?Sized,
    {
        #[cfg(feature = "cuda")]
        if self.find_device(&Tensors { operands, output: Some(&*output) }).is_some() {
            return self.update_on_device(operands, output, factors);
        }
        let (address, options) = (output.origin_mut().cast(), self.options_for_update(factors));
        let mut shared = None;
        let program = self.program(&Tensors { operands, output: Some(&*output) }, options, &mut shared)?;
        let mut scratch = Scratch::new(self.context);
        let workspace = scratch.reserve(0, program.workspace_bytes)?;
        // SAFETY: the program is for these operands and this output, which `Output` keeps apart from them.
        unsafe { run(program, operands, address, workspace, &factors.update(), self) };
        Ok(())
    }

    /// The plan and the kernels that [`eval`](Self::eval) would use.
    pub(crate) fn explain<T: Element, C: Compute>(&self, operands: &impl Operands) -> Result<String, Error> {
        let (plan, program) = self.lower_for_new::<T, C>(operands)?;
        Ok(Explanation { plan: &plan, program: Ok(&program), scalar: C::SCALAR, result: T::SCALAR }.to_string())
    }

    /// The plan and the program of [`eval`](Self::eval), made afresh.
    pub(crate) fn lower_for_new<T: Element, C: Compute>(
        &self,
        operands: &impl Operands,
    ) -> Result<(Cow<'a, Plan>, Program), Error> {
        self.lower(layouts(&Tensors::without_output(operands)), self.options_for_new::<T, C>())
    }

    /// Runs that program a few times, with a clock on each kernel.
    pub(crate) fn profile<T: Element, C: Compute>(&self, operands: &impl Operands) -> Result<Profile, Error> {
        #[cfg(feature = "cuda")]
        crate::cuda::check_on_host(operands)?;
        let (plan, program) = self.lower_for_new::<T, C>(operands)?;
        let mut scratch = Scratch::new(self.context);
        let (mut result, workspace) =
            memory::new_result::<T>(program.output_elements, program.workspace_bytes, &mut scratch)?;
        let explanation = Explanation { plan: &plan, program: Ok(&program), scalar: C::SCALAR, result: T::SCALAR };
        // SAFETY: as in `eval`.
        let mut clocked = |clock: &Clock| unsafe {
            run::with_bases(&program, operands, result.as_mut_ptr().cast(), workspace, |bases| {
                let staged = stages::Staged::new(&program, bases, self.source.slices());
                stages::Staged { clock: Some(clock), ..staged }.run(&Update::OVERWRITE);
            });
        };
        Profile::measure(&explanation, Context::threads(self.context), &mut clocked)
    }

    #[inline]
    pub(crate) fn options_for_new<T: Element, C: Compute>(&self) -> Options {
        Options { new_result: Some(T::SCALAR), ..self.options_for_update(&Factors::<C>::OVERWRITE) }
    }

    #[inline]
    pub(crate) fn options_for_update<C: Compute>(&self, factors: &Factors<C>) -> Options {
        Options {
            compute: C::SCALAR,
            new_result: None,
            strict: self.strict,
            complex_factors: factors.are_complex(),
            scaled: false,
            #[cfg(feature = "cuda")]
            gpu: self.device.map_or(0, |device| device.libraries.serial),
            tuning: Context::tuning_serial(self.context),
        }
    }
}
