//! Running a program's kernels.

use std::mem::MaybeUninit;

use einfold_cpu::Update;

use super::Request;
use super::stages::Staged;
use crate::lower::{Address, Kernel, Program};
use crate::operand::{MAX_TUPLE, Operand, Operands, Visitor};

/// Runs a program.
///
/// # Safety
/// The tensors have the types and layouts that the program was made for, and the output overlaps no operand. It is
/// initialised, unless `update` discards it. The workspace is as large as the program asks, and aligned for scratch memory.
#[inline(always)]
pub(super) unsafe fn run(
    program: &Program,
    operands: &impl Operands,
    output: *mut u8,
    workspace: *mut u8,
    update: &Update,
    request: &Request<'_>,
) {
    // SAFETY: passed on to the caller.
    unsafe { with_bases(program, operands, output, workspace, |bases| bases.run(program, update, request)) };
}

/// Lists a call's base addresses for `then`.
///
/// # Safety
/// As for [`run`].
#[inline(always)]
pub(super) unsafe fn with_bases<R>(
    program: &Program,
    operands: &impl Operands,
    output: *mut u8,
    workspace: *mut u8,
    then: impl FnOnce(Bases) -> R,
) -> R {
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
        then(Bases(bases))
    }
}

/// Enqueues a program that was made for a GPU.
///
/// # Safety
/// As for [`run`], with all addresses in the table and on the queue's device.
#[cfg(feature = "cuda")]
pub(crate) unsafe fn enqueue(
    program: &Program,
    bases: &[*mut u8],
    update: &Update,
    request: &Request<'_>,
    queue: &crate::cuda::Queue<'_>,
) {
    let staged = Staged { queue: Some(queue), ..Staged::new(program, Bases(bases.as_ptr()), request.source.slices()) };
    // SAFETY: passed on to the caller.
    unsafe { staged.run(update) };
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
pub(super) struct Bases(*const *mut u8);

// SAFETY: the table is only read. Each chunk or block writes its own range of the output, and each seat its own buffers.
unsafe impl Sync for Bases {}

impl Bases {
    #[inline(always)]
    pub(super) unsafe fn find(self, address: &Address) -> *mut u8 {
        // SAFETY: every slot that a program names is filled.
        unsafe { self.0.add(address.base).read().wrapping_add(address.offset) }
    }

    /// Has an operand read from elsewhere, in a table from [`with_bases`] that nothing reads yet.
    pub(super) unsafe fn redirect(self, operand: usize, origin: *mut u8) {
        // SAFETY: that table is writable, and has a slot for each operand.
        unsafe { self.0.cast_mut().add(Address::OPERANDS + operand).write(origin) };
    }

    /// Returns the exponent, if the program carries one apart.
    #[inline]
    pub(super) unsafe fn run(self, program: &Program, update: &Update, request: &Request<'_>) -> i64 {
        if !program.stages.is_empty() {
            // SAFETY: passed on to the caller.
            return unsafe { Staged::new(program, self, request.source.slices()).run(update) };
        }
        let update = if program.clears { &update.without_alpha() } else { update };
        for op in &program.ops {
            let Kernel::Cpu(kernel) = &*op.kernel else { unreachable!("any other kind of kernel has stages") };
            let [a, b, out, scratch] = &op.addresses;
            let update = if op.last { update } else { &Update::OVERWRITE };
            // SAFETY: lowering made the kernel for these addresses, and gave live tensors separate memory.
            unsafe { kernel.run(self.find(a), self.find(b), self.find(out), update, self.find(scratch)) };
        }
        0
    }
}
