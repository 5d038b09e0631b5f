//! The kinds of work that a kernel does, and what one of each costs.

use std::ops::Index;

use crate::kernels::isa::Isa;

/// What one of each kind of [`Work`] costs, in any unit.
pub type Costs = [f64; Work::KINDS];

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = [$guess:literal, $narrow:literal, $wide:literal],)*) => {
        /// Tables of version 1 list the counts in this order.
        #[derive(Clone, Copy)]
        pub(crate) enum Kind {
            $($(#[$doc])* $kind,)*
        }

        impl Work {
            /// How many kinds there are.
            pub const KINDS: usize = [$($guess),*].len();
            /// The name of each.
            pub const NAMES: [&'static str; Self::KINDS] = [$(stringify!($kind)),*];
            /// A guess at the cycles that one of each takes, from which a fit to measurements starts.
            pub const GUESSES: Costs = [$($guess),*];

            /// The built-in seconds of each kind.
            #[inline]
            pub fn seconds(isa: Isa) -> &'static Costs {
                if isa.register_bytes() > 32 { &[$($wide * 1e-9),*] } else { &[$($narrow * 1e-9),*] }
            }
        }
    };
}

// Each kind has three numbers: the guessed cycles; the nanoseconds with registers of up to 32 bytes; and those with
// AVX-512. The last two are least-squares fits of relative error to timed kernels, on a Zen 3 and on a Zen 5.
kinds! {
    /// A multiplication and addition of whole registers.
    Product = [0.75, 0.083, 0.117],
    /// A cycle that integer products, or conversions, take beyond that.
    Extra = [1.0, 0.054, 0.006],
    /// A load in the microkernel.
    Load = [0.4, 0.145, 0.041],
    /// A cycle in which a tile with few sums or many loads cannot multiply.
    Stall = [0.5, 0.048, 0.081],
    /// A load of a partial vector, where masks are not free.
    MaskedLoad = [6.0, 0.071, 1.204],
    /// The start and end of one tile.
    Tile = [12.0, 1.606, 0.000],
    /// The start of a tile's innermost loop.
    Loop = [2.0, 1.302, 0.923],
    /// A vector of sums that is written.
    Sum = [1.2, 0.328, 0.113],
    /// The same, if it is partial or reduced to one element.
    MaskedSum = [1.0, 0.101, 0.148],
    /// The start and end of one block.
    Block = [40.0, 8.084, 10.526],
    /// A block's packing or unpacking, however small.
    Move = [80.0, 22.295, 11.465],
    /// A vector that moves as part of a contiguous run.
    Copied = [1.5, 0.314, 0.351],
    /// The start of such a run.
    Run = [3.5, 0.446, 0.194],
    /// A shuffle or a partial load in a transpose.
    Transposed = [1.8, 0.613, 0.335],
    /// An element that moves alone.
    Single = [1.3, 0.394, 0.186],
    /// A line of a move that does not fit the first-level cache.
    Spilled = [1.2, 0.438, 0.372],
    /// A line that the microkernel reads again from the second-level cache, in a long run.
    Reread = [0.4, 0.034, 0.177],
    /// The same in a short run.
    Crowded = [0.8, 0.249, 0.189],
    /// A line that it reads from there again because it used only a part of it the last time.
    Missed = [1.0, 0.113, 0.130],
    /// A page that a tile crosses to.
    Page = [1.0, 0.184, 0.298],
    /// A line of a block that does not fit the core's own caches.
    Overflowed = [1.0, 0.193, 0.084],
    /// A line that a move uses only a part of, or that a stride of a power of two crowds out.
    Scattered = [1.5, 0.265, 0.130],
    /// A line from memory that the thread waits for. One from the shared cache counts as a tenth.
    FarLine = [9.0, 3.377, 2.694],
    /// A cycle of such waiting that overlaps other work, if the microkernel reads the line.
    HiddenInPlace = [0.5, 0.156, 0.243],
    /// The same if a move reads it.
    HiddenMoved = [0.9, 0.180, 0.349],
    /// The same if it is prefetched a block ahead.
    HiddenFetched = [0.4, 0.044, 0.008],
    /// The microkernel's start on a run beyond the core's caches, which the hardware prefetcher does not foresee.
    Jump = [13.0, 1.831, 0.000],
    /// A line that is prefetched a block ahead.
    Fetched = [3.0, 0.729, 0.558],
    /// A line that gets streaming stores.
    Streamed = [6.0, 2.003, 0.755],
    /// A line that is written through the caches, and goes on to memory.
    Written = [2.0, 0.127, 0.044],
    /// The sharing of a step between threads.
    Team = [7000.0, 3000.0, 3000.0],
}

/// How much of each kind of work falls to the busiest thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Work(pub(super) [f64; Self::KINDS]);

impl Index<Kind> for Work {
    type Output = f64;

    fn index(&self, kind: Kind) -> &f64 {
        &self.0[kind as usize]
    }
}

impl Work {
    /// The count of each kind, to the nearest whole number.
    pub fn counts(&self) -> [usize; Self::KINDS] {
        self.0.map(|count| (count + 0.5) as usize)
    }

    /// What all of it costs.
    pub fn cost(&self, costs: &Costs) -> f64 {
        self.0.iter().zip(costs).map(|(count, cost)| count * cost).sum()
    }

    /// What the microkernel's innermost loops cost, if they never wait for memory.
    pub fn arithmetic_cost(&self, costs: &Costs) -> f64 {
        [Kind::Product, Kind::Extra, Kind::Load].into_iter().map(|kind| self[kind] * costs[kind as usize]).sum()
    }
}

/// Takes counts of work. The formulas are written once against it, for those who want the counts and for those who
/// want only their cost.
pub(super) trait Tally {
    fn add(&mut self, kind: Kind, count: f64);
}

impl Tally for Work {
    #[inline(always)]
    fn add(&mut self, kind: Kind, count: f64) {
        self.0[kind as usize] += count;
    }
}

/// A running total of costs.
#[derive(Clone, Copy)]
pub(super) struct Bill<'a> {
    pub(super) costs: &'a Costs,
    pub(super) total: f64,
}

impl Tally for Bill<'_> {
    #[inline(always)]
    fn add(&mut self, kind: Kind, count: f64) {
        self.total += count * self.costs[kind as usize];
    }
}
