//! Turning an expression into the instructions for one shape of block.
//!
//! A value is a dense array in the order of the tiling's axes. It is read from its tensor if that is laid out so, and
//! otherwise lies in a buffer. Work is saved in two ways: a value is computed without the fastest axes if it does not
//! depend on them, and is kept from block to block while it does not change.

use std::mem::take;

use einfold_ir::{Axes, Axis, Binary, Constant, Elementwise, Fold, Operation, Scalar, Unary, merge};
use smallvec::SmallVec;

use super::block::{Action, Block, Compute, Folding, Instruction, Packing, Place};
use super::tiling::{PerAxis, Tiling};
use crate::kernels::isa::Routines;
use crate::kernels::mover::{Mover, Region, staging_bytes};
use crate::kernels::prefetch::Lines;
use crate::kernels::primitives::{Pattern, Primitive, UNROLL};
use crate::kernels::transfer::{FROM, TO};
use crate::simd::{LINE, PIECE};

/// At most so many buffers of a block's size keep their values from block to block.
const MOST_KEPT: usize = 16;

/// A tensor of more bytes is prefetched, unless its part of a block is one run.
const FAR_BYTES: f64 = 4e6;

#[derive(Clone, Copy)]
struct Value {
    place: Place,
    /// How many of the tiling's fastest axes it lacks. If that is all, it is one element repeated in [`UNROLL`] vectors.
    lacks: usize,
    /// As [`Instruction::first_loop`].
    first_loop: usize,
    /// The index of its buffer, if other values may have that after it.
    buffer: Option<usize>,
}

/// A buffer that values have in turn.
struct Buffer {
    place: Place,
    /// How many reads of its value are still to come.
    readers: usize,
}

/// The operands of a primitive, and for each of its two terms whether it is subtracted.
struct Operands {
    primitive: Primitive,
    scalar: Scalar,
    values: SmallVec<[Value; 3]>,
    negative: [bool; 2],
}

struct Compiler<'a> {
    step: &'a Elementwise,
    tiling: &'a Tiling,
    /// The block's extent along each axis of the step.
    extents: &'a [usize],
    routines: &'a Routines,
    /// For each operation: how many read it, and its value once that is computed.
    operations: SmallVec<[(usize, Option<Value>); 12]>,
    instructions: Vec<Instruction>,
    buffers: SmallVec<[Buffer; 4]>,
    kept: usize,
    buffer_bytes: usize,
    staging_bytes: usize,
}

/// The code for a block with these extents. If it `streams`, the output is written past the caches.
pub(super) fn compile(
    step: &Elementwise,
    tiling: &Tiling,
    extents: &[usize],
    routines: &Routines,
    streams: bool,
) -> Block {
    let operations = step.expression().operations();
    let mut compiler = Compiler {
        step,
        tiling,
        extents,
        routines,
        operations: operations.iter().map(|_| (0, None)).collect(),
        instructions: Vec::new(),
        buffers: SmallVec::new(),
        kept: 0,
        buffer_bytes: 0,
        staging_bytes: 0,
    };
    let root = operations.len() - 1;
    operations.iter().flat_map(|it| it.arguments()).chain([root]).for_each(|read| compiler.operations[read].0 += 1);
    for (index, &operation) in operations[..root].iter().enumerate() {
        compiler.visit(index, operation);
    }
    let last = compiler.last(root);
    let (body, values) = (take(&mut compiler.instructions), compiler.reserve(compiler.bytes(0)));

    let folds = step.output().strides.contains(&0);
    let fold = folds.then(|| compiler.folding(&last, values));
    let kept: PerAxis = tiling.axes.iter().copied().filter(|&axis| step.output().strides[axis] != 0).collect();
    let (loops, dense_output) = compiler.loops(step.inputs().len(), &kept, TO);
    let write = compiler.packing(step.inputs().len(), loops, TO, streams);
    let (buffer_bytes, staging_bytes) = (compiler.buffer_bytes, compiler.staging_bytes);
    Block { body, last: compiler.compute(&last, 0), values, fold, write, dense_output, buffer_bytes, staging_bytes }
}

impl Compiler<'_> {
    /// Computes an operation, unless that is better left to its reader: an input is packed just before it is read, a
    /// constant's form depends on its reader, and a product can become part of a sum or of another product.
    fn visit(&mut self, index: usize, operation: Operation) {
        match operation {
            Operation::Input(_) | Operation::Constant(_) => {}
            Operation::Binary(Binary::Mul, ..) if self.operations[index].0 == 1 => {
                // Otherwise a long chain of products would be computed by a deep recursion.
                for factor in operation.arguments() {
                    if self.is_waiting_product(factor)
                        && self.operation(factor).arguments().any(|it| self.is_waiting_product(it))
                    {
                        self.define(factor);
                    }
                }
            }
            _ => _ = self.define(index),
        }
    }

    fn is_waiting_product(&self, index: usize) -> bool {
        matches!(self.operation(index), Operation::Binary(Binary::Mul, ..)) && self.operations[index].1.is_none()
    }

    fn operation(&self, index: usize) -> Operation {
        self.step.expression().operations()[index]
    }

    /// The value of an operation, for one of its readers.
    fn read(&mut self, index: usize) -> Value {
        match (self.operations[index].1, self.operation(index)) {
            (Some(value), _) => value,
            (_, Operation::Constant(constant)) => self.constant([constant, self.if_complex(0, constant)]),
            _ => self.define(index),
        }
    }

    fn define(&mut self, index: usize) -> Value {
        let value = match self.operation(index) {
            Operation::Input(input) => self.input(input),
            _ => {
                let operands = self.operands(index, true);
                self.emit(operands)
            }
        };
        if let Some(buffer) = value.buffer {
            self.buffers[buffer].readers += self.operations[index].0 - 1;
        }
        self.operations[index].1 = Some(value);
        value
    }

    /// The primitive that computes an operation. For an input or a constant that is a product with one. If it
    /// `joins_products`, a product may have three factors.
    fn operands(&mut self, index: usize, joins_products: bool) -> Operands {
        let scalar = self.step.compute();
        let plain =
            |primitive, values: &[Value]| Operands { primitive, scalar, values: values.into(), negative: [false; 2] };
        match self.operation(index) {
            Operation::Input(_) | Operation::Constant(_) => self.scaled(index, [1.into(); 2]),
            Operation::Unary(Unary::Neg, x) => self.scaled(x, [(-1).into(); 2]),
            Operation::Unary(Unary::Conj, x) => self.scaled(x, [1.into(), self.if_complex(-1, 1.into())]),
            Operation::Unary(function, x) => plain(Primitive::Unary(function), &[self.read(x)]),
            Operation::Binary(Binary::Mul, x, y) => match (self.operation(x), self.operation(y)) {
                (Operation::Constant(factor), _) => self.scaled(y, [factor; 2]),
                (_, Operation::Constant(factor)) => self.scaled(x, [factor; 2]),
                _ if joins_products && self.is_waiting_product(x) => {
                    let (factor, mut product) = (self.read(y), self.operands(x, false));
                    if product.scalar == scalar && product.values.iter().any(|it| it.lacks <= factor.lacks) {
                        product.values.push(factor);
                        return Operands { primitive: Primitive::TripleProduct, ..product };
                    }
                    plain(Primitive::Product, &[self.emit(product), factor])
                }
                _ => plain(Primitive::Product, &[self.read(x), self.read(y)]),
            },
            Operation::Binary(function @ (Binary::Add | Binary::Sub), x, y) => {
                let subtracts = function == Binary::Sub;
                let Some((product, term, negative)) = [(y, x, [subtracts, false]), (x, y, [false, subtracts])]
                    .into_iter()
                    .find(|&(product, ..)| self.is_waiting_product(product))
                else {
                    return Operands {
                        negative: [false, subtracts],
                        ..plain(Primitive::Sum, &[self.read(x), self.read(y)])
                    };
                };
                let (term, mut product) = (self.read(term), self.operands(product, false));
                if product.values.iter().any(|factor| factor.lacks <= term.lacks) {
                    product.values.push(term);
                    return Operands { primitive: Primitive::ProductSum, negative, ..product };
                }
                // The product is smaller than the term, and cheaper by itself.
                let values = if negative[1] { [self.emit(product), term] } else { [term, self.emit(product)] };
                Operands { negative: [false, subtracts], ..plain(Primitive::Sum, &values) }
            }
            Operation::Binary(function, x, y) => plain(Primitive::Binary(function), &[self.read(x), self.read(y)]),
        }
    }

    /// An operation's even and odd real parts, each times a factor. A complex product would turn an infinity into NaN.
    fn scaled(&mut self, index: usize, factors: [Constant; 2]) -> Operands {
        let value = self.read(index);
        self.scaled_value(value, factors)
    }

    fn scaled_value(&mut self, value: Value, factors: [Constant; 2]) -> Operands {
        let values = [value, self.constant(factors)][..].into();
        Operands { primitive: Primitive::Product, scalar: self.real(), values, negative: [false; 2] }
    }

    /// The expression's last operation, with operands that have all of the block's axes or none.
    fn last(&mut self, root: usize) -> Operands {
        let mut last = self.operands(root, !self.step.output().strides.contains(&0));
        if last.values.iter().all(|it| it.lacks > 0) {
            let value = self.emit(last);
            last = self.scaled_value(value, [1.into(); 2]);
        }
        self.align(&mut last, 0);
        last
    }

    fn input(&mut self, input: usize) -> Value {
        let (access, rank) = (&self.step.inputs()[input], self.tiling.axes.len());
        let lacks = self.tiling.axes.iter().take_while(|&&axis| access.strides[axis] == 0).count();
        let first_loop = self.tiling.loops.iter().take_while(|&&axis| access.strides[axis] == 0).count();
        let mut value = Value { place: Place { base: input, offset: 0 }, lacks, first_loop, buffer: None };
        let (loops, dense) = self.loops(input, &self.tiling.axes[lacks..], FROM);
        if !dense {
            let packing = self.packing(input, loops, FROM, false);
            value = self.push(Action::Move(value.place, packing), lacks, first_loop);
        }
        if lacks == rank {
            value = self.repeat(value, rank, self.bytes(rank));
        }
        if access.conjugated && access.scalar.part().is_some() {
            let conjugate = self.scaled_value(value, [1.into(), (-1).into()]);
            value = self.emit(conjugate);
        }
        value
    }

    fn constant(&mut self, parts: [Constant; 2]) -> Value {
        let rank = self.tiling.axes.len();
        self.push(Action::Fill(pattern(self.real(), parts), self.bytes(rank)), rank, usize::MAX)
    }

    /// Runs a primitive, on as few axes as its operands allow.
    fn emit(&mut self, mut operands: Operands) -> Value {
        let lacks = operands.values.iter().map(|it| it.lacks).min().unwrap_or(0);
        self.align(&mut operands, lacks);
        let first_loop = operands.values.iter().map(|it| it.first_loop).min().unwrap_or(0);
        let action = Action::Compute(self.compute(&operands, lacks));
        if let Primitive::Unary(_) = operands.primitive {
            let result = self.push(action, lacks, first_loop);
            self.release(operands.values[0]);
            return result;
        }
        operands.values.iter().for_each(|&value| self.release(value));
        self.push(action, lacks, first_loop)
    }

    /// Repeats operands until they lack only so many axes. One that lacks all needs no repeating.
    fn align(&mut self, operands: &mut Operands, lacks: usize) {
        for value in &mut operands.values {
            if lacks < value.lacks && value.lacks < self.tiling.axes.len() {
                *value = self.repeat(*value, lacks, self.bytes(lacks) / self.elements(value.lacks));
            }
        }
    }

    fn repeat(&mut self, value: Value, lacks: usize, row_bytes: usize) -> Value {
        let compute = Compute { row_bytes, ..self.on(Primitive::Repeat, [value.place; 3], self.bytes(lacks)) };
        let result = self.push(Action::Compute(compute), lacks, value.first_loop);
        self.release(value);
        result
    }

    fn compute(&self, operands: &Operands, lacks: usize) -> Compute {
        let operand = |index: usize| operands.values[index.min(operands.values.len() - 1)];
        let step = |value: Value| if value.lacks == self.tiling.axes.len() { 0 } else { usize::MAX };
        Compute {
            entry: (self.routines.elementwise)(operands.primitive, operands.scalar),
            from: [0, 1, 2].map(|index| operand(index).place),
            steps: [0, 1, 2].map(|index| step(operand(index))),
            bytes: self.result_bytes(lacks),
            row_bytes: 0,
            signs: operands.negative.map(|negative| pattern(self.real(), [if negative { -1 } else { 1 }.into(); 2])),
        }
    }

    /// A primitive on dense operands, which subtracts none of them.
    fn on(&self, primitive: Primitive, from: [Place; 3], bytes: usize) -> Compute {
        let (entry, one) =
            ((self.routines.elementwise)(primitive, self.step.compute()), pattern(self.real(), [1.into(); 2]));
        Compute { entry, from, steps: [usize::MAX; 3], bytes, row_bytes: 0, signs: [one; 2] }
    }

    /// Adds an instruction, and finds a buffer for its result.
    fn push(&mut self, action: Action, lacks: usize, mut first_loop: usize) -> Value {
        let (uniform, mut buffer) = (lacks == self.tiling.axes.len(), None);
        let place = if uniform || (first_loop > 0 && self.kept < MOST_KEPT) {
            self.kept += usize::from(!uniform);
            self.reserve(self.bytes(lacks))
        } else {
            first_loop = 0;
            let index = self.buffers.iter().position(|it| it.readers == 0).unwrap_or_else(|| {
                let place = self.reserve(self.bytes(0));
                self.buffers.push(Buffer { place, readers: 0 });
                self.buffers.len() - 1
            });
            (self.buffers[index].readers, buffer) = (1, Some(index));
            self.buffers[index].place
        };
        self.instructions.push(Instruction { action, to: place, first_loop });
        Value { place, lacks, first_loop, buffer }
    }

    fn release(&mut self, value: Value) {
        if let Some(buffer) = value.buffer {
            self.buffers[buffer].readers -= 1;
        }
    }

    /// Takes scratch memory. A line more is for the vector that [`Primitive::Repeat`] may write beyond the end.
    fn reserve(&mut self, bytes: usize) -> Place {
        let place = Place { base: self.step.tensors().len(), offset: self.buffer_bytes };
        self.buffer_bytes += bytes.next_multiple_of(LINE) + LINE;
        place
    }

    fn folding(&mut self, last: &Operands, values: Place) -> Folding {
        let (step, bytes, other) = (self.step, self.result_bytes(0), self.reserve(self.bytes(0)));
        let joins = if step.fold() == Fold::Sum { Primitive::Sum } else { Primitive::Binary(step.fold().function()) };
        let always = |action, to| Instruction { action, to, first_loop: 0 };

        let mut computed = self.compute(last, 0);
        let accumulate = if (last.primitive, joins) == (Primitive::Product, Primitive::Sum) {
            computed.entry = (self.routines.elementwise)(Primitive::ProductSum, last.scalar);
            (computed.from[2], computed.steps[2]) = (values, usize::MAX);
            vec![always(Action::Compute(computed), values)]
        } else {
            let join = self.on(joins, [values, other, other], bytes);
            vec![always(Action::Compute(computed), other), always(Action::Compute(join), values)]
        };

        // Folded axes that are the fastest are rows to fold. Others are made the slowest, and then halved until one is left.
        let is_folded = |axis: &usize| step.output().strides[*axis] == 0;
        let (mut reduce, mut buffers, mut axes) = (Vec::new(), [values, other], &self.tiling.axes[..]);
        let fastest = axes.iter().copied().take_while(is_folded).count();
        let row_bytes = self.volume(&axes[..fastest]) * self.routines.size;
        if row_bytes >= self.routines.lanes * self.routines.size {
            let rows = Compute { row_bytes, ..self.on(Primitive::Rows(step.fold()), [values; 3], bytes) };
            reduce.push(always(Action::Compute(rows), other));
            (buffers, axes) = ([other, values], &axes[fastest..]);
        }
        let (folded, kept): (PerAxis, PerAxis) = axes.iter().copied().partition(is_folded);
        if !axes.starts_with(&kept) {
            let sorted: PerAxis = kept.iter().chain(&folded).copied().collect();
            let stride = |order: &[usize], axis| {
                let faster = order.iter().take_while(|&&it| it != axis).count();
                (self.volume(&order[..faster]) * self.routines.size) as isize
            };
            let loops = axes
                .iter()
                .map(|&it| Axis { extent: self.extents[it], strides: [stride(axes, it), stride(&sorted, it)] });
            let mover = self.mover(loops.collect(), [step.compute(); 2], FROM, false);
            reduce.push(always(Action::Move(buffers[0], Packing { mover, next: None }), buffers[1]));
            buffers.reverse();
        }
        let (results, result_bytes, mut count) =
            (buffers[0], self.volume(&kept) * self.routines.size, self.volume(&folded));
        while count > 1 {
            let upper = results.plus(count.div_ceil(2) * result_bytes);
            reduce.push(always(
                Action::Compute(self.on(joins, [results, upper, upper], count / 2 * result_bytes)),
                results,
            ));
            count = count.div_ceil(2);
        }
        Folding { accumulate, reduce, results, join: self.on(joins, [results; 3], result_bytes) }
    }

    /// The loops between a tensor, which is on this `side` of a move, and a dense array with these axes. And whether
    /// the tensor is such an array itself.
    fn loops(&self, tensor: usize, axes: &[usize], side: usize) -> (Axes<2>, bool) {
        let (access, mut dense) = (&self.step.tensors()[tensor], self.routines.size as isize);
        let to_loop = |&axis: &usize| {
            let mut strides = [dense; 2];
            strides[side] = access.strides[axis] * access.scalar.size() as isize;
            dense *= self.extents[axis] as isize;
            Axis { extent: self.extents[axis], strides }
        };
        let loops: Axes<2> = axes.iter().map(to_loop).filter(|it| it.extent > 1).collect();
        let same = access.scalar == self.step.compute() && loops.iter().all(|it| it.strides[FROM] == it.strides[TO]);
        (loops, same)
    }

    /// The move of a tensor that is on this `side` of the loops.
    fn packing(&mut self, tensor: usize, loops: Axes<2>, side: usize, streams: bool) -> Packing {
        let (access, mut scalars) = (&self.step.tensors()[tensor], [self.step.compute(); 2]);
        let size = access.scalar.size();
        scalars[side] = access.scalar;
        let is_far = !streams && self.step.elements(tensor) * size as f64 > FAR_BYTES;
        let distance = |&axis: &usize| access.strides[axis] * (self.tiling.block[axis] * size) as isize;
        let next = self.tiling.loops.iter().map(distance).find(|&bytes| is_far && bytes != 0).and_then(|bytes| {
            let mut runs: Axes<1> =
                loops.iter().map(|it| Axis { extent: it.extent, strides: [it.strides[side]] }).collect();
            merge(&mut runs);
            (runs.len() > 1).then(|| Box::new((bytes, Lines::new(runs, size))))
        });
        Packing { mover: self.mover(loops, scalars, side, streams), next }
    }

    fn mover(&mut self, loops: Axes<2>, scalars: [Scalar; 2], far: usize, streams: bool) -> Mover {
        if streams || scalars[FROM] != scalars[TO] {
            self.staging_bytes = staging_bytes(self.bytes(0));
        }
        let mut mover = Mover::default();
        mover.add(
            Region { loops, start: [0; 2], scalars, far, leads: [false; 2], streams, may_overread: false },
            self.routines,
        );
        mover
    }

    fn volume(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.extents[axis]).product()
    }

    /// The distinct elements of a value that lacks so many axes.
    fn elements(&self, lacks: usize) -> usize {
        self.volume(&self.tiling.axes[lacks..])
    }

    /// The bytes that hold such a value.
    fn bytes(&self, lacks: usize) -> usize {
        let uniform = lacks == self.tiling.axes.len();
        self.routines.size * if uniform { UNROLL * self.routines.lanes } else { self.elements(lacks) }
    }

    /// The same, but that a block of one element has one result.
    fn result_bytes(&self, lacks: usize) -> usize {
        if self.tiling.axes.is_empty() { self.routines.size } else { self.bytes(lacks) }
    }

    /// The type of the compute type's parts.
    fn real(&self) -> Scalar {
        self.step.compute().part().unwrap_or(self.step.compute())
    }

    fn if_complex(&self, imaginary: i64, otherwise: Constant) -> Constant {
        if self.step.compute().part().is_some() { imaginary.into() } else { otherwise }
    }
}

/// The even and the odd lanes of a real type.
fn pattern(real: Scalar, parts: [Constant; 2]) -> Pattern {
    let mut pattern = [0; PIECE];
    for (lane, part) in pattern.chunks_exact_mut(real.size()).zip(parts.into_iter().cycle()) {
        let integer = part.integer().unwrap_or(0);
        match real {
            Scalar::F64 => lane.copy_from_slice(&part.real().to_ne_bytes()),
            Scalar::I32 => lane.copy_from_slice(&(integer as i32).to_ne_bytes()),
            Scalar::I64 => lane.copy_from_slice(&integer.to_ne_bytes()),
            _ => lane.copy_from_slice(&(part.real() as f32).to_ne_bytes()),
        }
    }
    Pattern(pattern)
}
