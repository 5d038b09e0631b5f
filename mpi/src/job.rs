//! What the ranks do together.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};

use einfold::ndarray::ArrayD;
use einfold::{Call, Compute, Element, Equation, Operand, Plan, Scaled, Widens};
use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};

use crate::Error;
use crate::roll_call::{Point, roll_call};

/// The elements of one message. A sum thus needs no second result, and its count fits MPI's `int`.
const MESSAGE: usize = 1 << 13;

/// A type that MPI can add: any of einfold's compute types.
pub trait Summed: Compute + Equivalence + Default {}

impl<T: Compute + Equivalence + Default> Summed for T {}

/// All ranks, as one of them sees them. Every rank must make the same calls in the same order. After one has
/// failed, so do all later ones.
pub struct Job {
    /// A copy of the world, so that the caller's own messages never mix with these.
    ranks: SimpleCommunicator,
    /// Whether a call has failed. The others may still wait in it, so a later call would pair with the wrong one of theirs.
    failed: Cell<bool>,
}

impl Job {
    pub(crate) fn new(ranks: SimpleCommunicator) -> Self {
        Self { ranks, failed: Cell::new(false) }
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.ranks.rank() as usize
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.ranks.size() as usize
    }

    /// Calls `build` on rank 0 alone, and gives its plan to every rank.
    ///
    /// # Errors
    /// What `build` returns. Also if the plan is not for this rank's equation and shapes, or a rank is at another call.
    pub fn share_plan(
        &self,
        equation: &Equation,
        shapes: &[impl AsRef<[usize]>],
        build: impl FnOnce() -> Result<Plan, einfold::Error>,
    ) -> Result<Plan, Error> {
        self.call(|| {
            let mut text = if self.rank() == 0 { build()?.to_json().into_bytes() } else { Vec::new() };
            let length = roll_call(&self.ranks, Point::Share, text.len() as i64)?[0];
            text.resize(length as usize, 0);
            self.ranks.process_at_rank(0).broadcast_into(&mut text[..]);
            Ok(Plan::from_json(&String::from_utf8_lossy(&text), equation, shapes)?)
        })
    }

    /// Evaluates this rank's share of the slices on its rayon pool, and gives every rank the whole result. All must
    /// pass the same values. Halves give `f32`, in which they are summed.
    ///
    /// # Errors
    /// As for [`Plan::eval`]. Also if the ranks' plans differ, or a rank is at another call.
    pub fn eval<O, C>(&self, plan: &Plan, operands: &[O]) -> Result<ArrayD<C>, Error>
    where
        O: Operand<Element: Element<Compute = C> + Widens<C>>,
        C: Summed,
    {
        self.call(|| {
            let part = self.begin::<C>(plan, false)?.map(|part| part.mixed::<C, C>().eval(operands)).transpose()?;
            roll_call(&self.ranks, Point::Sum, 0)?;
            Ok(self.sum(plan, part))
        })
    }

    /// The same with a separate exponent, as [`Plan::eval_scaled`] has.
    ///
    /// # Errors
    /// As for [`eval`](Self::eval).
    pub fn eval_scaled<O, C>(&self, plan: &Plan, operands: &[O]) -> Result<Scaled<C>, Error>
    where
        O: Operand<Element: Element<Compute = C>>,
        C: Summed,
    {
        const OF_ZERO: i64 = i64::MIN;
        self.call(|| {
            let part = self.begin::<C>(plan, true)?.map(|part| part.eval_scaled(operands)).transpose()?;
            let part = part.filter(|part| part.mantissa.iter().any(|&value| value != C::default()));
            let exponents = roll_call(&self.ranks, Point::Sum, part.as_ref().map_or(OF_ZERO, |part| part.exponent))?;
            let exponent = exponents.into_iter().filter(|&exponent| exponent != OF_ZERO).max().unwrap_or(0);
            Ok(Scaled { mantissa: self.sum(plan, part.map(|part| part.into_mantissa_for(exponent))), exponent })
        })
    }

    fn call<R>(&self, work: impl FnOnce() -> Result<R, Error>) -> Result<R, Error> {
        // It stays set if the work fails or panics.
        if self.failed.replace(true) {
            return Err(Error::AfterFailure);
        }
        work().inspect(|_| self.failed.set(false))
    }

    /// Checks that all ranks mean the same evaluation, and gives this one's slices, if there are enough for it.
    fn begin<'a, C>(&self, plan: &'a Plan, scaled: bool) -> Result<Option<Call<'a>>, Error> {
        let mut hasher = DefaultHasher::new();
        (plan.equation(), plan.shapes(), plan.path(), plan.sliced(), std::any::type_name::<C>(), scaled)
            .hash(&mut hasher);
        let hashes = roll_call(&self.ranks, Point::Begin, hasher.finish().cast_signed())?;
        if let Some(rank) = hashes.iter().position(|&hash| hash != hashes[0]) {
            return Err(Error::DifferentPlans { rank });
        }
        let bound = |rank: usize| (u128::from(plan.slices()) * rank as u128).div_ceil(self.ranks() as u128) as u64;
        let slices = bound(self.rank())..bound(self.rank() + 1);
        Ok((!slices.is_empty()).then(|| plan.part(slices)).transpose()?)
    }

    /// The sum of all ranks' parts, where none stands for zeros.
    fn sum<C: Summed>(&self, plan: &Plan, part: Option<ArrayD<C>>) -> ArrayD<C> {
        let mut sum = part.unwrap_or_else(|| ArrayD::default(plan.output_shape()));
        for message in sum.as_slice_mut().expect("a new result is row-major").chunks_mut(MESSAGE) {
            let own = message.to_vec();
            self.ranks.all_reduce_into(&own[..], message, SystemOperation::sum());
        }
        sum
    }

    pub(crate) fn finish(&self) -> Result<(), Error> {
        roll_call(&self.ranks, Point::Finish, 0).map(drop)
    }
}
