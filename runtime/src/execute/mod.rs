//! From a call to its program, and from the program to a result. The macro, `Plan` and `einsum` all come this way.

pub(crate) mod cache;
mod memory;
mod run;

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use einfold_cpu::{Scalar, Update};
use rustc_hash::FxHasher;

use crate::lower::{Layout, Program};
use crate::operand::{Operand, Operands, Output, Visitor};
use crate::site::Site;
use crate::{Element, Error, Plan};
use cache::{Compare, Entry, Options, Owner, Slots, Spell, Word};
use run::Frame;

/// Where a call's equation and path come from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Site(&'static Site),
    Plan(&'a Plan),
    Text(&'a str),
}

impl<'a> Source<'a> {
    #[inline]
    fn slots(self) -> Option<&'a Slots> {
        match self {
            Self::Site(site) => Some(&site.slots),
            Self::Plan(plan) => Some(&plan.slots),
            Self::Text(_) => None,
        }
    }

    fn owner<Text>(self, text: impl FnOnce(&'a str) -> Text) -> Owner<Text> {
        match self {
            Self::Site(site) => Owner::Site(std::ptr::from_ref(site).addr()),
            Self::Plan(plan) => Owner::Plan(plan.serial),
            Self::Text(equation) => Owner::Text(text(equation)),
        }
    }

    pub(crate) fn plan(self, shapes: &[&[usize]]) -> Result<Cow<'a, Plan>, Error> {
        match self {
            Self::Site(site) => site.plan(shapes).map(Cow::Owned),
            Self::Plan(plan) => plan.check(shapes).map(|()| Cow::Borrowed(plan)),
            Self::Text(equation) => Plan::new(&equation.parse()?, shapes).map(Cow::Owned),
        }
    }
}

/// An evaluation, with all that is not generic about it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) source: Source<'a>,
}

/// The tensors of a call, in the order of a key.
struct Tensors<'a, L, O: ?Sized> {
    operands: &'a L,
    output: Option<&'a O>,
}

impl<L: Operands, O: Operand + ?Sized> Tensors<'_, L, O> {
    #[inline]
    fn visit(&self, visitor: &mut impl Visitor) {
        self.operands.visit(visitor);
        if let Some(output) = self.output {
            visitor.operand(output);
        }
    }
}

/// [`Tensors`] without their types, so that the slow route is compiled once.
trait Key {
    fn matches(&self, key: &[Word]) -> bool;
    fn spell(&self, word: &mut dyn FnMut(Word));
}

impl<L: Operands, O: Operand + ?Sized> Key for Tensors<'_, L, O> {
    #[inline]
    fn matches(&self, key: &[Word]) -> bool {
        let mut compare = Compare(Some(key));
        self.visit(&mut compare);
        compare.0.is_some_and(<[Word]>::is_empty)
    }

    fn spell(&self, word: &mut dyn FnMut(Word)) {
        self.visit(&mut Spell(word));
    }
}

impl<'a> Request<'a> {
    /// Computes a new row-major result, and gives `wrap` its shape and elements.
    pub(crate) fn eval<T: Element, R>(&self, operands: &impl Operands, wrap: fn(&[usize], Vec<T>) -> R) -> Result<R, Error> {
        let tensors = Tensors { operands, output: None::<&ndarray::Array0<T>> };
        let mut shared = None;
        let program = self.program(&tensors, Options { has_output: false }, T::SCALAR, &mut shared)?;
        let (mut elements, mut scratch) = memory::reserve::<T>(program.output_elements, program.workspace_bytes)?;
        let (output, workspace) = (elements.as_mut_ptr().cast(), scratch.as_ptr());
        let frame = Frame { operands: &|index| operands.origin_of(index), output, workspace, update: Update::OVERWRITE };
        // SAFETY: the program is for these operands and a row-major result, all of whose elements it writes.
        unsafe {
            frame.run(program);
            elements.set_len(program.output_elements);
        }
        Ok(wrap(&program.output_shape, elements))
    }

    /// # Safety
    /// The addresses in `update` hold elements of the output's type.
    pub(crate) unsafe fn update<O>(&self, operands: &impl Operands, output: &mut O, update: Update) -> Result<(), Error>
    where
        O: Output + ?Sized,
    {
        let address = output.origin_mut().cast();
        let tensors = Tensors { operands, output: Some(&*output) };
        let mut shared = None;
        let scalar = <O::Element as crate::element::Sealed>::SCALAR;
        let program = self.program(&tensors, Options { has_output: true }, scalar, &mut shared)?;
        let (_, mut scratch) = memory::reserve::<u8>(0, program.workspace_bytes)?;
        let frame = Frame { operands: &|index| operands.origin_of(index), output: address, workspace: scratch.as_ptr(), update };
        // SAFETY: the program is for these operands and this output, which `Output` keeps apart from them.
        unsafe { frame.run(program) };
        Ok(())
    }

    /// The program for some tensors. If it comes from the store, `shared` keeps it alive.
    #[inline]
    fn program<'s>(
        &self,
        tensors: &impl Key,
        options: Options,
        scalar: Scalar,
        shared: &'s mut Option<Arc<Entry>>,
    ) -> Result<&'s Program, Error>
    where
        'a: 's,
    {
        if let Some(slots) = self.source.slots() {
            for entry in slots.entries() {
                if self.suits(entry, options) && tensors.matches(&entry.key) {
                    return Ok(&entry.program);
                }
            }
        }
        Ok(&shared.insert(self.fetch_or_lower(tensors, options, scalar)?).program)
    }

    #[inline]
    fn suits(&self, entry: &Entry, options: Options) -> bool {
        entry.options == options && entry.program.threads.is_none_or(|threads| threads == self.threads())
    }

    fn threads(&self) -> usize {
        rayon::current_num_threads()
    }

    #[inline(never)]
    fn fetch_or_lower(&self, tensors: &dyn Key, options: Options, scalar: Scalar) -> Result<Arc<Entry>, Error> {
        let owner = self.source.owner(|text| text);
        let mut hasher = FxHasher::default();
        (owner, options).hash(&mut hasher);
        tensors.spell(&mut |word| word.iter().for_each(|&half| hasher.write_isize(half)));
        let fetch = |hash| cache::fetch(hash).filter(|it| it.is_for(owner) && it.options == options && tensors.matches(&it.key));

        // Programs for a second thread count get a hash of their own, so that two pools do not evict each other's.
        let mut hash = hasher.finish();
        if let Some(entry) = fetch(hash) {
            if self.suits(&entry, options) {
                return Ok(entry);
            }
            hasher.write_usize(self.threads());
            hash = hasher.finish();
            if let Some(entry) = fetch(hash).filter(|entry| self.suits(entry, options)) {
                return Ok(entry);
            }
        }

        let mut key = Vec::new();
        tensors.spell(&mut |word| key.push(word));
        let (_, program) = self.lower(cache::layouts(&key), options, scalar)?;
        let entry = Arc::new(Entry { owner: self.source.owner(Box::from), options, key, program });
        if !self.source.slots().is_some_and(|slots| slots.offer(&entry)) {
            cache::keep(hash, &entry);
        }
        Ok(entry)
    }

    fn lower(&self, mut layouts: Vec<Layout>, options: Options, scalar: Scalar) -> Result<(Cow<'a, Plan>, Program), Error> {
        let output = if options.has_output { layouts.pop() } else { None };
        let plan = self.source.plan(&layouts.iter().map(|layout| &layout.shape[..]).collect::<Vec<_>>())?;
        let program = plan.lower(scalar, &layouts, output, &|| self.threads())?;
        Ok((plan, program))
    }

    /// The plan and the kernels that [`eval`](Self::eval) would use.
    pub(crate) fn explain(&self, operands: &impl Operands, scalar: Scalar) -> Result<String, Error> {
        let mut key = Vec::new();
        operands.visit(&mut Spell(&mut |word| key.push(word)));
        let (plan, program) = self.lower(cache::layouts(&key), Options { has_output: false }, scalar)?;
        Ok(crate::explain::Explanation { plan: &plan, program: Ok(&program), scalar }.to_string())
    }
}
