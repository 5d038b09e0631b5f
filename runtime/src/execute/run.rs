//! Running a program's kernels.

use std::mem::MaybeUninit;

use einfold_cpu::{Update, share};

use crate::lower::{Address, Chunks, Program};
use crate::operand::{MAX_TUPLE, Operand, Operands, Visitor};

/// Runs a program.
///
/// # Safety
/// The tensors have the types and layouts that the program was made for, the output overlaps no operand, and the
/// workspace is as large as the program asks.
#[inline(always)]
pub(super) unsafe fn run(
    program: &Program,
    operands: &impl Operands,
    output: *mut u8,
    workspace: *mut u8,
    update: &Update,
) {
    static ZERO: [u64; 2] = [0; 2];
    let mut on_stack = [MaybeUninit::<*mut u8>::uninit(); Address::OPERANDS + MAX_TUPLE];
    // SAFETY: a program with more operands than the stack has room for has room in its workspace.
    unsafe {
        let bases: *mut *mut u8 =
            program.bases_offset.map_or(on_stack.as_mut_ptr().cast(), |offset| workspace.add(offset).cast());
        bases.add(Address::ZERO).write(ZERO.as_ptr().cast_mut().cast());
        bases.add(Address::OUTPUT).write(output);
        bases.add(Address::WORKSPACE).write(workspace);
        operands.visit(&mut Listing(bases.add(Address::OPERANDS)));
        Bases(bases).run(program, update);
    }
}

/// Writes each operand's address to the next slot of a table.
struct Listing(*mut *mut u8);

impl Visitor for Listing {
    #[inline(always)]
    fn operand<O: Operand + ?Sized>(&mut self, operand: &O) {
        // SAFETY: the table has a slot for each of the program's operands, and these are as many.
        unsafe { self.0.write(operand.origin().cast_mut().cast()) };
        self.0 = self.0.wrapping_add(1);
    }
}

/// The table that an [`Address`] refers to.
#[derive(Clone, Copy)]
struct Bases(*const *mut u8);

// SAFETY: the table is only read. Each chunk writes its own range of the output, and each seat its own workspace.
unsafe impl Sync for Bases {}

impl Bases {
    #[inline(always)]
    unsafe fn find(self, address: &Address) -> *mut u8 {
        // SAFETY: every slot that a program names is filled.
        unsafe { self.0.add(address.base).read().wrapping_add(address.offset) }
    }

    #[inline]
    unsafe fn run(self, program: &Program, update: &Update) {
        let update = if program.clears { &update.without_alpha() } else { update };
        for op in &program.whole {
            let [a, b, out, scratch] = &op.addresses;
            let update = if out.base == Address::OUTPUT { update } else { &Update::OVERWRITE };
            // SAFETY: lowering made the kernel for these addresses, and gave live tensors separate memory.
            unsafe { op.kernel.run(self.find(a), self.find(b), self.find(out), update, self.find(scratch)) };
        }
        if let Some(chunks) = &program.chunks {
            // SAFETY: as above.
            unsafe { self.run_chunks(chunks, update) };
        }
    }

    #[inline(never)]
    unsafe fn run_chunks(&self, chunks: &Chunks, update: &Update) {
        share(chunks.threads, chunks.count, &|seat, indices| {
            for index in indices {
                for op in chunks.last.as_ref().filter(|_| index + 1 == chunks.count).unwrap_or(&chunks.ops) {
                    let update = if op.addresses[2].base == Address::OUTPUT { update } else { &Update::OVERWRITE };
                    // SAFETY: as in `run`, for this chunk's range of the label and this seat's part of the workspace.
                    unsafe {
                        let [a, b, out, scratch] = op.addresses.each_ref().map(|address| {
                            let seat = if address.in_seat { chunks.seats_offset + seat * chunks.seat_bytes } else { 0 };
                            self.find(address).wrapping_add(seat).wrapping_offset(address.chunk_stride * index as isize)
                        });
                        op.kernel.run(a, b, out, update, scratch);
                    }
                }
            }
        });
    }
}
