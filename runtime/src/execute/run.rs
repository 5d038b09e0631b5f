//! Running a program's kernels.

use einfold_cpu::{Update, share};

use crate::lower::{Chunks, Op, Place, Program, Work};

/// Where one call's tensors are.
pub(crate) struct Frame<'a> {
    /// Each operand's element at index 0.
    pub(crate) operands: &'a dyn Fn(usize) -> *const u8,
    pub(crate) output: *mut u8,
    pub(crate) workspace: *mut u8,
    pub(crate) update: Update,
}

impl Frame<'_> {
    /// # Safety
    /// The tensors have the types and layouts that the program was made for, the output overlaps no operand, and the
    /// workspace is as large as the program asks.
    #[inline]
    pub(crate) unsafe fn run(&self, program: &Program) {
        // SAFETY: passed on to the caller.
        unsafe {
            program
                .whole
                .iter()
                .for_each(|op| self.run_op(op, op.places.map(|place| self.find(place)), self.find(op.scratch)));
            if let Some(chunks) = &program.chunks {
                self.run_chunks(chunks);
            }
        }
    }

    /// Where a place is, taking the workspace's start for any thread's own part.
    #[inline]
    fn find(&self, place: Place) -> *mut u8 {
        static ZERO: [u64; 2] = [0; 2];
        match place {
            Place::Operand(index) => (self.operands)(index).cast_mut(),
            Place::Output => self.output,
            Place::Shared(offset) | Place::Seat(offset) => self.workspace.wrapping_add(offset),
            Place::Zero => ZERO.as_ptr().cast_mut().cast(),
        }
    }

    #[inline]
    unsafe fn run_op(&self, op: &Op, [a, b, out]: [*mut u8; 3], scratch: *mut u8) {
        let update = match (op.places[2], op.work) {
            (_, Work::Clear) => &self.update.without_alpha(),
            (Place::Output, _) => &self.update,
            _ => &Update::OVERWRITE,
        };
        // SAFETY: lowering made the kernel for these places, and gave live tensors separate memory.
        unsafe { op.kernel.run(a, b, out, update, scratch) };
    }

    #[inline(never)]
    unsafe fn run_chunks(&self, chunks: &Chunks) {
        struct Shared<'a>(&'a Frame<'a>);
        // SAFETY: the frame below only reads a table. Each chunk writes its own range of the output, and each seat its
        // own part of the workspace.
        unsafe impl Sync for Shared<'_> {}

        // The caller's types need not be `Sync`, so only this thread asks them.
        let addresses = self.find(Place::Shared(chunks.addresses_offset)).cast::<*const u8>();
        // SAFETY: the workspace has an aligned slot for each operand.
        (0..chunks.operands).for_each(|index| unsafe { addresses.add(index).write((self.operands)(index)) });
        // SAFETY: as above, and the slots are written.
        let operands = &|index| unsafe { addresses.add(index).read() };
        let shared = &Shared(&Frame { operands, ..*self });
        share(chunks.threads, chunks.count, &move |seat, indices| {
            let find = |place, moved: isize| match place {
                Place::Seat(_) => shared.0.find(place).wrapping_add(chunks.seats_offset + seat * chunks.seat_bytes),
                _ => shared.0.find(place).wrapping_offset(moved),
            };
            for index in indices {
                for op in chunks.last.as_ref().filter(|_| index + 1 == chunks.count).unwrap_or(&chunks.ops) {
                    let tensors = [0, 1, 2].map(|it| find(op.places[it], op.chunk_strides[it] * index as isize));
                    // SAFETY: as in `run`, for this chunk's range of the label.
                    unsafe { shared.0.run_op(op, tensors, find(op.scratch, 0)) };
                }
            }
        });
    }
}
