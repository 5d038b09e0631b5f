//! From a call to its program, and from the program to a result. The macro, `Plan` and `einsum` all come this way.

pub(crate) mod cache;
pub(crate) mod exponent;
mod factors;
pub(crate) mod memory;
mod run;
mod scaled;
mod slices;
mod source;
mod stages;

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use einfold_cpu::Update;
use rustc_hash::FxHasher;

pub use factors::Factors;
#[cfg(feature = "cuda")]
pub(crate) use run::enqueue;
pub(crate) use source::Source;

use crate::element::Compute;
use crate::explain::Explanation;
use crate::lower::{Layout, Program, Target};
use crate::operand::{Operand, Operands, Output, Visitor};
use crate::profile::{Clock, Profile};
use crate::result::ResultRank;
use crate::{Context, Element, Error, Plan};
use cache::{Comparing, Describe, Describing, Entry, Options};
use memory::Scratch;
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

/// The tensors of a call, in the order of a key.
pub(crate) struct Tensors<'a, L, O: ?Sized> {
    pub(crate) operands: &'a L,
    pub(crate) output: Option<&'a O>,
}

impl<'a, L: Operands> Tensors<'a, L, f32> {
    pub(crate) fn without_output(operands: &'a L) -> Self {
        Self { operands, output: None }
    }
}

impl<L: Operands, O: Operand + ?Sized> Tensors<'_, L, O> {
    #[inline(always)]
    pub(crate) fn visit(&self, visitor: &mut impl Visitor) {
        self.operands.visit(visitor);
        if let Some(output) = self.output {
            visitor.operand(output);
        }
    }
}

/// [`Tensors`] without their types, so that the slow route is compiled once.
pub(crate) trait Key {
    fn matches(&self, key: &[Layout]) -> bool;

    fn describe(&self, each: &mut Describe<'_>);
}

impl<L: Operands, O: Operand + ?Sized> Key for Tensors<'_, L, O> {
    #[inline(always)]
    fn matches(&self, key: &[Layout]) -> bool {
        let mut comparing = Comparing { key: key.iter(), difference: 0 };
        self.visit(&mut comparing);
        comparing.difference == 0 && comparing.key.len() == 0
    }

    fn describe(&self, each: &mut Describe<'_>) {
        self.visit(&mut Describing(each));
    }
}

fn layouts(tensors: &dyn Key) -> Vec<Layout> {
    let mut layouts = Vec::new();
    tensors.describe(&mut |storage, axes| layouts.push(Layout { storage, axes: axes.collect() }));
    layouts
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

    /// The program for some tensors. If it comes from the store, `shared` keeps it alive.
    #[inline]
    pub(crate) fn program<'s>(
        &self,
        tensors: &impl Key,
        options: Options,
        shared: &'s mut Option<Arc<Entry>>,
    ) -> Result<&'s Program, Error>
    where
        'a: 's,
    {
        if let Some(slots) = self.source.slots() {
            for entry in slots.entries() {
                if entry.options == options && tensors.matches(&entry.key) && self.has_threads_for(entry) {
                    return Ok(&entry.program);
                }
            }
        }
        Ok(&shared.insert(self.fetch_or_lower(tensors, options)?).program)
    }

    #[inline]
    fn has_threads_for(&self, entry: &Entry) -> bool {
        entry.program.threads.is_none_or(|threads| threads == Context::threads(self.context))
    }

    #[inline(never)]
    fn fetch_or_lower(&self, tensors: &dyn Key, options: Options) -> Result<Arc<Entry>, Error> {
        let owner = self.source.owner(|text| text);
        let mut hasher = FxHasher::default();
        (owner, options).hash(&mut hasher);
        tensors.describe(&mut |storage, axes| {
            storage.hash(&mut hasher);
            axes.for_each(|axis| axis.hash(&mut hasher));
        });
        let fetch = |hash| {
            cache::fetch(hash).filter(|it| it.is_for(owner) && it.options == options && tensors.matches(&it.key))
        };

        // Programs for a second thread count get a hash of their own, so that two pools do not evict each other's.
        let mut hash = hasher.finish();
        if let Some(entry) = fetch(hash) {
            if self.has_threads_for(&entry) {
                return Ok(entry);
            }
            hasher.write_usize(Context::threads(self.context));
            hash = hasher.finish();
            if let Some(entry) = fetch(hash).filter(|entry| self.has_threads_for(entry)) {
                return Ok(entry);
            }
        }

        let key = layouts(tensors);
        let (_, program) = self.lower(key.clone(), options)?;
        let entry = Arc::new(Entry { owner: self.source.owner(Box::from), options, key, program });
        if !self.source.slots().is_some_and(|slots| slots.offer(&entry)) {
            cache::keep(hash, &entry);
        }
        Ok(entry)
    }

    /// The plan for operands of these shapes.
    pub(crate) fn plan(&self, shapes: &[Vec<usize>]) -> Result<Cow<'a, Plan>, Error> {
        self.checked(self.source.plan(self.source.equation()?, shapes)?)
    }

    fn checked(&self, plan: Cow<'a, Plan>) -> Result<Cow<'a, Plan>, Error> {
        match plan.network.broadcast(plan.equation()) {
            Some(error) if self.strict => Err(error.into()),
            _ => Ok(plan),
        }
    }

    fn lower(&self, mut operands: Vec<Layout>, options: Options) -> Result<(Cow<'a, Plan>, Program), Error> {
        let equation = self.source.equation()?;
        let mut output = operands.pop_if(|_| options.new_result.is_none());
        operands.iter_mut().zip(equation.inputs()).for_each(|(layout, term)| source::fit_column(layout, term));
        output.iter_mut().for_each(|layout| source::fit_column(layout, equation.output()));
        let plan =
            self.checked(self.source.plan(equation, &operands.iter().map(Layout::shape).collect::<Vec<_>>())?)?;
        let output = match output {
            Some(output) => output,
            None => {
                Layout::row_major("the result", options.new_result.unwrap_or(options.compute), plan.output_shape())?
            }
        };
        let program = plan.lower(&Target {
            compute: options.compute,
            operands: &operands,
            output: &output,
            complex_factors: options.complex_factors,
            scaled: options.scaled,
            limit: plan.memory_limit(),
            tuning: Context::tuning(self.context)?,
            threads: &|| Context::threads(self.context),
            #[cfg(feature = "cuda")]
            gpu: self.device.map(|device| &device.libraries),
        })?;
        Ok((plan, program))
    }
}
