//! Finding the program for a call's tensors, or making it.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;

use super::cache::{self, Comparing, Describe, Describing, Entry, Options};
use super::{Request, source};
use crate::lower::{Layout, Program, Target};
use crate::operand::{Operand, Operands, Visitor};
use crate::{Context, Error, Plan};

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

pub(super) fn layouts(tensors: &dyn Key) -> Vec<Layout> {
    let mut layouts = Vec::new();
    tensors.describe(&mut |storage, axes| layouts.push(Layout { storage, axes: axes.collect() }));
    layouts
}

impl<'a> Request<'a> {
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

    pub(super) fn lower(&self, mut operands: Vec<Layout>, options: Options) -> Result<(Cow<'a, Plan>, Program), Error> {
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
