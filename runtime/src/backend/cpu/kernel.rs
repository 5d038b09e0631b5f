//! What runs a step in a program for the CPU.

use std::fmt;

use einfold_cpu::{ElementwiseKernel, Kernel};
use einfold_ir::{Step, Update};

use super::contest::Contest;

#[allow(clippy::large_enum_variant, reason = "a lone kernel is run without one more indirection")]
pub(crate) enum CpuKernel {
    One(Kernel),
    /// Several that give the same bits.
    Contest(Box<Contest>),
    Elementwise(Box<ElementwiseKernel>),
}

impl CpuKernel {
    /// Runs it on the addresses of its [op](einfold_ir::Op::addresses).
    ///
    /// # Safety
    /// As for [`Kernel::run`].
    #[inline(always)]
    pub(crate) unsafe fn run(&self, address: impl Fn(usize) -> *mut u8, update: &Update) {
        // SAFETY: passed on to the caller.
        let run = |kernel: &Kernel| unsafe { kernel.run(address(0), address(1), address(2), update, address(3)) };
        match self {
            Self::One(kernel) => run(kernel),
            Self::Contest(contest) => contest.with_kernel(run),
            // SAFETY: passed on to the caller.
            Self::Elementwise(kernel) => unsafe { kernel.run(&address, update) },
        }
    }

    /// The product or sum that it runs, unless it is element-wise.
    pub(crate) fn step(&self) -> Option<&Step> {
        self.all().first().map(Kernel::step)
    }

    /// The fastest so far, unless it is element-wise.
    pub(crate) fn leader(&self) -> Option<&Kernel> {
        match self {
            Self::Contest(contest) => Some(contest.leader()),
            _ => self.all().first(),
        }
    }

    /// Whether no candidate is left to time.
    #[cfg(feature = "tune")]
    pub(crate) fn is_settled(&self) -> bool {
        !matches!(self, Self::Contest(contest) if !contest.is_settled())
    }

    fn all(&self) -> &[Kernel] {
        match self {
            Self::One(kernel) => std::slice::from_ref(kernel),
            Self::Contest(contest) => contest.kernels(),
            Self::Elementwise(_) => &[],
        }
    }
}

impl einfold_ir::Kernel for CpuKernel {
    fn scratch_bytes(&self) -> usize {
        match self {
            Self::Elementwise(kernel) => kernel.scratch_bytes(),
            _ => self.all().iter().map(Kernel::scratch_bytes).max().unwrap_or(0),
        }
    }

    fn own_bytes(&self) -> usize {
        match self {
            Self::Elementwise(kernel) => size_of::<Self>() + kernel.table_bytes(),
            _ => self.all().iter().map(|kernel| size_of::<Self>() + kernel.table_bytes()).sum(),
        }
    }
}

impl fmt::Display for CpuKernel {
    /// Its strategy, and its strands, threads and candidates if it has several.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, threads): (&dyn fmt::Display, _) = match (self, self.leader()) {
            (Self::Elementwise(kernel), _) => (kernel, kernel.threads()),
            (_, Some(kernel)) => (kernel.strategy(), kernel.threads()),
            (_, None) => unreachable!("every other kind has a leader"),
        };
        name.fmt(f)?;
        let strands = self.leader().map_or(1, |kernel| kernel.order().strands());
        let counts = [(strands, "strands"), (threads, "threads"), (self.all().len(), "candidates")];
        counts.into_iter().filter(|it| it.0 > 1).try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}
