//! Evaluating with the exponent apart, so that nothing overflows or vanishes on the way.
//!
//! Each intermediate has one exponent, and the ordinary kernels multiply the mantissas. After each step the sizes of
//! its results show whether a product can have left the type's range. Only then is the step done again, in slow
//! arithmetic with an exponent for each number. Its result keeps those, unless one exponent will do for it again.
//!
//! Log-sum-exp is the same computation. Each operand is exponentiated on the way in, and the result's logarithm is taken.

#![allow(unsafe_op_in_unsafe_fn, reason = "all addresses are those of a program that was made for this call")]

mod buffer;
mod exponent;
mod result;
mod wide;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use einfold_ir::{A, Address, Axes, Axis, B, Beta, OUT, Scalar, Step, Update, for_each_offset, merge};

pub(crate) use buffer::margins;
pub(crate) use exponent::times_power_of_two;
pub(crate) use result::{Unrounded, Weights};

use super::{
    Bases, Context, CpuProgram, Exponent, Launch, Options, Source, Tensors, einsum_tensors, program, with_bases,
};
use crate::Error;
use crate::memory::{self, Scratch};
use crate::operand::{self, Compute, Operands};
use buffer::{Buffer, Header, Own};
use exponent::{Power, Range, Reals, limits, power_of_two};
use result::Exponents;
use wide::Wide;

/// Integers have none.
pub(crate) fn has_exponent(scalar: Scalar) -> bool {
    !matches!(scalar, Scalar::I32 | Scalar::I64)
}

/// A new row-major result of a float or complex type. The options say whether the operands hold logarithms.
pub(crate) fn eval<C: Compute>(
    source: &impl Source,
    operands: &impl Operands,
    options: Options,
) -> Result<Unrounded<C>, Error> {
    let (tensors, mut held, mut other) = (Tensors::without_output(operands), None, None);
    let (program, lack) = match program(source, &tensors, options, &mut held) {
        // A plan that was not built for this may still have room for one exponent in each tensor.
        Err(lack @ Error::MemoryLimit { .. }) if options.exponent == Exponent::PerElement => {
            let options = Options { exponent: Exponent::PerTensor, ..options };
            (program(source, &tensors, options, &mut other).map_err(|_| lack.clone())?, Some(lack))
        }
        found => (found?, None),
    };
    let (output, mut scratch) = (&program.outputs[0], Context::scratch(source.context()));
    let parts = program.outputs[1].elements;
    let (mut own, _) = memory::new_result::<Own>(parts, 0, &mut Scratch::new(None))?;
    let (mut mantissas, workspace) = memory::new_result::<C>(output.elements, program.workspace_bytes, &mut scratch)?;
    let result = NewResult { mantissas: mantissas.as_mut_ptr().cast(), own: own.as_mut_ptr(), shared: OnceLock::new() };
    let call =
        Call { has_room: lack.is_none(), ..Call::new(program, options, operands.count(), Goal::Result(&result)) };
    // SAFETY: the program is for these operands and a row-major result. It writes all elements, and either all their
    // own exponents or a shared one.
    unsafe {
        with_bases(program, workspace, einsum_tensors(operands, result.mantissas), |bases| {
            bases.launch(program, &[Update::OVERWRITE], source, &|it| call.launch(it))
        })?;
        if let Some(lack) = lack.filter(|_| call.lacked_room.load(Relaxed)) {
            return Err(lack);
        }
        mantissas.set_len(output.elements);
        let exponents = result.shared.get().copied().map_or_else(
            || {
                own.set_len(parts);
                Exponents::Own(own)
            },
            Exponents::Shared,
        );
        Ok(Unrounded { mantissas, shape: output.shape.clone(), exponents })
    }
}

/// Runs a backward pass, whose gradients are plain numbers. Its tensors are so many operands, the cotangent, the weights
/// and the gradients.
///
/// # Safety
/// As for [`run`](super::run). The program was made with these options.
pub(crate) unsafe fn run_backward(
    (program, options): (&CpuProgram, Options),
    bases: Bases,
    (operands, weights): (usize, &Weights),
    update: Update,
    source: &dyn Source,
) -> Result<(), Error> {
    let call = Call::new(program, options, operands, Goal::Gradients { weights: weights.buffer() });
    bases.launch(program, &[update], source, &|it| call.launch(it))
}

struct Call<'a> {
    program: &'a CpuProgram,
    /// The type of the real parts that it computes with.
    real: Scalar,
    /// The number of operands, and whether they hold logarithms.
    operands: usize,
    logarithms: bool,
    /// Whether intermediates have room for an exponent for each element, and whether one needed it but had none.
    has_room: bool,
    lacked_room: AtomicBool,
    goal: Goal<'a>,
}

// SAFETY: each block of the result is written by one thread, and the weights are only read.
unsafe impl Sync for Call<'_> {}

/// What the ops that leave the workspace write.
enum Goal<'a> {
    Result(&'a NewResult),
    Gradients { weights: Buffer },
}

struct NewResult {
    mantissas: *mut u8,
    /// An exponent for each real part, unless all have the `shared` one.
    own: *mut Own,
    shared: OnceLock<Power>,
}

/// One of a step's inputs. An operand is no buffer, and has no header.
struct Input {
    address: *mut u8,
    buffer: Option<(Buffer, Header)>,
}

impl Input {
    fn header(&self) -> Option<Header> {
        self.buffer.map(|it| it.1)
    }

    fn shared_exponent(&self) -> Option<Power> {
        self.header().map_or(Some(Power::ZERO), |it| it.exponent)
    }
}

impl<'a> Call<'a> {
    fn new(program: &'a CpuProgram, options: Options, operands: usize, goal: Goal<'a>) -> Self {
        let (real, logarithms) =
            (options.compute.part().unwrap_or(options.compute), options.exponent == Exponent::OfLogarithms);
        Self { program, real, operands, logarithms, has_room: true, lacked_room: AtomicBool::new(false), goal }
    }

    unsafe fn launch(&self, launch: &Launch<'_>) {
        if self.lacked_room.load(Relaxed) {
            return;
        }
        let kernel = &self.program.kernels[launch.op.kernel];
        let step = kernel.step().expect("a scaled program has only products and sums");
        let run = |update: &Update| kernel.run(|slot| launch.address(slot), update);
        let inputs = [A, B].map(|slot| self.input(launch, slot));
        if launch.op.addresses[OUT].base != Address::WORKSPACE {
            match (&self.goal, inputs[B].shared_exponent()) {
                (Goal::Gradients { .. }, _) => inputs[B].buffer.into_iter().for_each(|it| it.0.flatten()),
                (Goal::Result(result), Some(exponent))
                    if step.elements(OUT) == self.program.outputs[0].elements as f64 =>
                {
                    _ = result.shared.set(exponent);
                }
                (Goal::Result(result), _) => return self.write_block(step, &inputs, result, launch.address(OUT)),
            }
            return run(launch.update);
        }

        let (out, bytes) = (self.buffer(launch.address(OUT)), step.spans()[OUT].end as usize);
        if self.logarithms && (Address::GIVEN..Address::GIVEN + self.operands).contains(&launch.op.addresses[B].base) {
            run(&Update::OVERWRITE);
            return out.exponentiate(bytes);
        }
        let old = matches!(launch.update.beta, Beta::One).then(|| out.header());
        let exponent = inputs[A].shared_exponent().zip(inputs[B].shared_exponent()).map(|(a, b)| a + b);
        let range = || Reals::new(self.real, out.elements, bytes).range();
        match (exponent, old) {
            (Some(exponent), None) => {
                run(&Update::OVERWRITE);
                let range = range();
                if self.stayed_in_range(step, &inputs, range) {
                    return out.settle(exponent, range, bytes);
                }
            }
            (Some(_), Some(old)) => {
                debug_assert!(step.is_sum() && step.terms() == step.elements(OUT), "only a copy adds");
                if let Some((shift, exponent)) = inputs[B].header().and_then(|term| self.alignment(&term, &old)) {
                    let (double, single) = ([power_of_two(shift), 0.0], [power_of_two(shift) as f32, 0.0]);
                    let alpha = if self.real == Scalar::F32 { single.as_ptr().cast() } else { double.as_ptr().cast() };
                    run(&Update::new((shift != 0).then_some(alpha), Beta::One));
                    return out.settle(exponent, range(), bytes);
                }
            }
            (None, _) => {}
        }
        if !self.has_room {
            return self.lacked_room.store(true, Relaxed);
        }
        run_wide(step, &inputs, &mut |offset, value| {
            out.write(bytes, offset as usize, old.map_or(value, |old| value.plus(out.read(&old, offset as usize))));
        });
        out.settle_own(bytes);
    }

    fn buffer(&self, elements: *mut u8) -> Buffer {
        Buffer { elements, real: self.real }
    }

    unsafe fn input(&self, launch: &Launch<'_>, slot: usize) -> Input {
        let (address, base) = (launch.address(slot), launch.op.addresses[slot].base);
        let buffer = match self.goal {
            Goal::Gradients { weights } if base == Address::GIVEN + self.operands + 1 => Some(weights),
            _ => (base == Address::WORKSPACE).then(|| self.buffer(address)),
        };
        Input { address, buffer: buffer.map(|it| (it, it.header())) }
    }

    /// Whether a step whose results have this range has neither overflowed nor lost digits to underflow.
    unsafe fn stayed_in_range(&self, step: &Step, inputs: &[Input; 2], results: Range) -> bool {
        let [least, most] = limits(self.real);
        // A complex product has two real terms, and one more bit is for rounding.
        let depth = i64::from(((step.terms() / step.elements(OUT)) as u64).ilog2()) + 3;
        // All that can have vanished from a result this large is below its last digit.
        let large_enough =
            step.is_sum() || !results.has_zero && results.exponents.is_none_or(|it| it[0] >= least + depth);
        if large_enough && !results.has_infinite {
            return true;
        }
        let range = |tensor: usize| {
            inputs[tensor].header().map_or_else(|| operand_range(step, tensor, inputs[tensor].address), |it| it.range)
        };
        let a = if step.is_sum() { Some([0, 0]) } else { range(A).exponents };
        a.zip(range(B).exponents).is_none_or(|(a, b)| {
            (large_enough || a[0] + b[0] >= least) && (!results.has_infinite || a[1] + b[1] + 1 + depth <= most)
        })
    }

    /// The power of two that brings a term to the exponent of the sum that it is added to, and that exponent, if
    /// nothing is lost by it.
    fn alignment(&self, term: &Header, sum: &Header) -> Option<(i64, Power)> {
        let [least, most] = limits(self.real);
        let (term_exponent, sum_exponent) = (term.exponent?, sum.exponent?);
        // Zeros, infinities and NaN go with any exponent.
        let Some([_, sum_high]) = sum.range.exponents else { return Some((0, term_exponent)) };
        let Some([low, high]) = term.range.exponents else { return Some((0, sum_exponent)) };
        let shift = (term_exponent - sum_exponent).whole();
        // A complex factor would turn an infinity into NaN.
        let fits = (least..most).contains(&shift) && low + shift >= least && sum_high.max(high + shift) < most - 1;
        (fits && !term.range.has_infinite).then_some((shift, sum_exponent))
    }

    /// Copies an intermediate, or zero, to one block of the result. Each real part keeps its own exponent.
    unsafe fn write_block(&self, step: &Step, inputs: &[Input; 2], result: &NewResult, block: *mut u8) {
        run_wide(step, inputs, &mut |offset, value| {
            let (address, size) = (block.offset(offset), self.real.size());
            Reals::new(self.real, address, size).set(0, value.mantissa);
            result.own.add(address.offset_from_unsigned(result.mantissas) / size).write(Own(value.exponent));
        });
    }
}

unsafe fn run_wide(step: &Step, inputs: &[Input; 2], write: &mut dyn FnMut(isize, Wide)) {
    let read = |tensor: usize, offset: isize| {
        let address = inputs[tensor].address.offset(offset);
        match &inputs[tensor].buffer {
            Some((buffer, header)) => buffer.read(header, address.offset_from_unsigned(buffer.elements)),
            None => Wide::new(read_part(step, tensor, address), Power::ZERO),
        }
    };
    wide::run(step, read, write);
}

/// A real part of one of a step's tensors.
#[inline]
unsafe fn read_part(step: &Step, tensor: usize, address: *const u8) -> f64 {
    let stored = step.types().stored[tensor];
    operand::read(address, 0, stored.part().unwrap_or(stored))
}

/// The range of the elements that a step reads of an operand.
unsafe fn operand_range(step: &Step, tensor: usize, origin: *const u8) -> Range {
    let parts = step.types().stored[tensor].part().map(|part| Axis { extent: 2, strides: [part.size() as isize] });
    let own = step.loops().iter().map(|it| Axis { extent: it.extent, strides: [it.strides[tensor]] });
    let mut axes: Axes<1> = own.filter(|it| it.strides != [0]).chain(parts).collect();
    axes.sort_unstable_by_key(|it| it.strides[0].unsigned_abs());
    merge(&mut axes);
    let (mut range, stored) = (Range::EMPTY, step.types().stored[tensor]);
    let real = stored.part().unwrap_or(stored);
    let has_runs = matches!(real, Scalar::F32 | Scalar::F64)
        && axes.first().is_some_and(|it| it.strides == [real.size() as isize]);
    let run_bytes = has_runs.then(|| axes.remove(0).extent * real.size());
    for_each_offset(&axes, [step.start()[tensor]], &mut |[offset]| {
        range = range.join(match run_bytes {
            Some(bytes) => einfold_cpu::survey(real, origin.offset(offset), bytes).into(),
            None => Range::of(read_part(step, tensor, origin.offset(offset)), 0),
        });
    });
    range
}
