//! One move of a whole block, as the transfers that make it up.
//!
//! A conversion neither transposes nor updates. Where a move needs those too, it passes through a spare buffer that
//! has the compute type, and the axes in the order of the stored tensor's.

use crate::isa::Routines;
use crate::number::Beta;
use crate::simd::LINE;
use crate::table::Loop;
use crate::transfer::{FROM, Method, Route, TO, Transfer};
use crate::{Scalar, Update};

/// A box of elements to move.
pub(crate) struct Load {
    pub(crate) loops: Vec<Loop<2>>,
    pub(crate) start: [isize; 2],
    pub(crate) scalars: [Scalar; 2],
    /// The side that is in far memory.
    pub(crate) far: usize,
}

impl Load {
    pub(crate) fn route(&self, may_transpose: bool) -> Route {
        Route::new(self.loops.clone(), self.scalars.map(Scalar::size), self.far, may_transpose)
    }

    fn transfer(&self, routines: &Routines) -> Transfer {
        Transfer::new(self.route(self.scalars[FROM] == self.scalars[TO]), self.start, self.scalars, routines)
    }

    /// The two halves of the same move through the spare buffer, which is laid out like the `stored` side.
    fn halves(&self, stored: usize) -> ([Self; 2], usize) {
        let mut loops = self.loops.clone();
        loops.sort_by_key(|it| it.strides[stored].unsigned_abs().wrapping_sub(1));
        let compute = self.scalars[1 - stored];
        let mut bytes = compute.size();
        let mut halves = [FROM, TO].map(|side| {
            let (mut start, mut scalars) = ([0; 2], [compute; 2]);
            (start[side], scalars[side]) = (self.start[side], self.scalars[side]);
            Self { loops: loops.clone(), start, scalars, far: side }
        });
        for (index, it) in loops.iter().enumerate() {
            bytes = stagger(bytes);
            halves[FROM].loops[index].strides[TO] = bytes as isize;
            halves[TO].loops[index].strides[FROM] = bytes as isize;
            bytes *= it.extent;
        }
        (halves, bytes.next_multiple_of(LINE))
    }

    fn reversed(&self) -> Self {
        let swap = |[from, to]: [isize; 2]| [to, from];
        let loops = self.loops.iter().map(|it| Loop { strides: swap(it.strides), ..*it }).collect();
        Self { loops, start: swap(self.start), scalars: [self.scalars[TO], self.scalars[FROM]], far: 1 - self.far }
    }
}

/// Pads a stride in a buffer. Rows a power of two apart would compete for the same few sets of the cache.
pub(crate) fn stagger(bytes: usize) -> usize {
    if bytes.is_multiple_of(8 * LINE) { bytes + LINE } else { bytes }
}

#[derive(Default)]
pub(crate) struct Mover {
    parts: Vec<Stages>,
    pub(crate) spare_bytes: usize,
}

#[expect(clippy::large_enum_variant, reason = "a mover has at most two, and boxing would add a load to each move")]
enum Stages {
    Direct(Transfer),
    Widen {
        convert: Transfer,
        arrange: Transfer,
    },
    /// `direct` can only overwrite.
    Narrow {
        direct: Option<Transfer>,
        old: Transfer,
        arrange: Transfer,
        convert: Transfer,
    },
}

impl Mover {
    pub(crate) fn new(loads: impl Iterator<Item = Load>, routines: &Routines) -> Self {
        let mut spare_bytes = 0;
        let mut halves = |load: &Load, stored| {
            let (halves, bytes) = load.halves(stored);
            spare_bytes = bytes.max(spare_bytes);
            halves
        };
        let stages = |load: Load| {
            let [widens, narrows] = load.scalars.map(|scalar| scalar != routines.scalar);
            let transposes = || load.route(true).method == Method::Transpose;
            if narrows {
                let [first, second] = halves(&load, TO);
                let [old, arrange, convert] = [&second.reversed(), &first, &second].map(|it| it.transfer(routines));
                Stages::Narrow { direct: (!transposes()).then(|| load.transfer(routines)), old, arrange, convert }
            } else if widens && transposes() {
                let [convert, arrange] = halves(&load, FROM).map(|it| it.transfer(routines));
                Stages::Widen { convert, arrange }
            } else {
                Stages::Direct(load.transfer(routines))
            }
        };
        Self { parts: loads.map(stages).collect(), spare_bytes }
    }

    pub(crate) fn bytes(&self) -> usize {
        let tables = |part: &Stages| match part {
            Stages::Direct(transfer) => transfer.bytes(),
            Stages::Widen { convert, arrange } => convert.bytes() + arrange.bytes(),
            Stages::Narrow { direct, old, arrange, convert } => {
                direct.iter().chain([old, arrange, convert]).map(Transfer::bytes).sum()
            }
        };
        size_of_val(&self.parts[..]) + self.parts.iter().map(tables).sum::<usize>()
    }

    /// # Safety
    /// The pointers are the block's first elements, the two sides do not overlap, and `spare` has `spare_bytes`.
    /// `update` holds elements of the compute type, and is an overwrite if the move widens.
    #[inline]
    pub(crate) unsafe fn run(&self, from: *const u8, to: *mut u8, update: &Update, spare: *mut u8) {
        let overwrite = &Update::OVERWRITE;
        for part in &self.parts {
            // SAFETY: passed on to the caller.
            unsafe {
                match part {
                    Stages::Direct(transfer) => transfer.run(from, to, update),
                    Stages::Widen { convert, arrange } => {
                        convert.run(from, spare, overwrite);
                        arrange.run(spare, to, overwrite);
                    }
                    Stages::Narrow { direct: Some(direct), .. } if update.is_overwrite() => {
                        direct.run(from, to, update)
                    }
                    Stages::Narrow { old, arrange, convert, .. } => {
                        if !matches!(update.beta, Beta::Zero) {
                            old.run(to, spare, overwrite);
                        }
                        arrange.run(from, spare, update);
                        convert.run(spare, to, overwrite);
                    }
                }
            }
        }
    }
}
