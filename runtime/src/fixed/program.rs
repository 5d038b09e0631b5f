//! Choosing the path and laying out the loops, in const evaluation.
//!
//! Every extent is known but perhaps one: the *batch*, a label of the output that the loops run once for each index of.

use crate::operand::MAX_TUPLE;
use crate::operand::shape::{Known, MAX_TYPED_RANK};
use crate::site::Form;

/// The largest tensor that the loops take, or keep on the stack.
pub(super) const MAX_BYTES: usize = 64 << 10;

/// The most of the stack that all intermediates take together.
pub(super) const MAX_SCRATCH_BYTES: usize = 3 * MAX_BYTES;

/// A sum for each operand, and a product for each but one.
pub(super) const MAX_STEPS: usize = 2 * MAX_TUPLE - 1;

/// Loops have an extent of 2 or more, and the tensors are small.
const MAX_LOOPS: usize = 16;

/// One bit for each label: there are no more than the operands have axes.
type Labels = u128;
const MAX_LABELS: usize = Labels::BITS as usize;

/// `for` is not allowed in const evaluation.
macro_rules! each {
    ($index:ident in $count:expr => $body:block) => {
        let mut next = 0;
        while next < $count {
            let $index = next;
            next += 1;
            $body
        }
    };
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    Operand(usize),
    /// An offset in the scratch memory, in elements.
    Scratch(usize),
    Output,
    /// The `a` that a sum lacks.
    Nothing,
}

#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub(super) extent: usize,
    /// In elements, for `a`, `b` and the result.
    pub(super) strides: [usize; 3],
}

impl Loop {
    const ONCE: Self = Self { extent: 1, strides: [0; 3] };
}

/// Some loops, the innermost first. The unused ones run once.
#[derive(Clone, Copy)]
pub(super) struct Nest {
    pub(super) loops: [Loop; MAX_LOOPS],
    pub(super) len: usize,
}

impl Nest {
    const EMPTY: Self = Self { loops: [Loop::ONCE; _], len: 0 };

    /// Adds an outer loop, or lengthens the one that it continues.
    const fn push(&mut self, outer: Loop) {
        each!(index in self.len => {
            let Loop { extent, strides: [a, b, out] } = self.loops[index];
            if outer.strides[0] == a * extent && outer.strides[1] == b * extent && outer.strides[2] == out * extent {
                self.loops[index].extent *= outer.extent;
                return;
            }
        });
        self.loops[self.len] = outer;
        self.len += 1;
    }

    /// Takes out a loop, if there is one at this index.
    const fn take(&mut self, index: usize) -> Loop {
        if index >= self.len {
            return Loop::ONCE;
        }
        let taken = self.loops[index];
        self.loops[index] = Loop::ONCE;
        self.loops.split_at_mut(index).1.rotate_left(1);
        self.len -= 1;
        taken
    }

    pub(super) const fn count(&self) -> usize {
        let mut count = 1;
        each!(index in self.len => { count *= self.loops[index].extent; });
        count
    }
}

/// A product or a sum: for each of the `kept` loops, `rows × columns` sums over the `summed` loops and the `depth`.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) places: [Place; 3],
    pub(super) kept: Nest,
    pub(super) rows: Loop,
    pub(super) columns: Loop,
    pub(super) summed: Nest,
    pub(super) depth: Loop,
    /// Whether it runs for each index of the batch, or once before them.
    pub(super) batched: bool,
}

/// What an axis of one of the caller's tensors must be for the loops to apply.
#[derive(Clone, Copy)]
pub(super) enum Expected {
    Batch,
    Fixed { extent: usize, stride: usize },
}

pub(super) struct Program {
    pub(super) steps: [Step; MAX_STEPS],
    pub(super) step_count: usize,
    /// For each operand, and then the output.
    pub(super) axes: [[Expected; MAX_TYPED_RANK]; MAX_TUPLE + 1],
    pub(super) scratch_elements: usize,
    /// Whether the loops can run at all: no more than the batch is unknown, and no tensor is too large.
    pub(super) applies: bool,
    pub(super) has_batch: bool,
    /// From this extent of the batch on, no other path has fewer products.
    pub(super) least_batch: usize,
    /// The terms that the steps add up for one index of the batch.
    pub(super) terms: usize,
    /// Those of them in steps whose rows or sums fill wide registers.
    pub(super) wide_terms: usize,
    /// The elements of the result for one index of the batch, and of the largest intermediate.
    pub(super) result_elements: usize,
    pub(super) intermediate_elements: usize,
}

/// A tensor, while the steps are being laid out.
#[derive(Clone, Copy)]
struct Tensor {
    place: Place,
    /// Without those of extent 1, and without the batch.
    labels: Labels,
    batched: bool,
    /// The labels, the fastest first, with their strides. One that is repeated occurs twice.
    strides: [(usize, usize); MAX_LOOPS],
    rank: usize,
}

impl Tensor {
    const NOTHING: Self = Self { place: Place::Nothing, labels: 0, batched: false, strides: [(0, 0); _], rank: 0 };

    const fn stride(&self, label: usize) -> usize {
        let mut stride = 0;
        each!(axis in self.rank => { stride += if self.strides[axis].0 == label { self.strides[axis].1 } else { 0 }; });
        stride
    }
}

struct Builder {
    form: &'static Form,
    /// The batch counts as 1.
    extents: [usize; MAX_LABELS],
    batch: Labels,
    /// The parts of the scratch memory that are in use, as start and end.
    live: [(usize, usize); MAX_STEPS],
    intermediates: usize,
    program: Program,
}

impl Program {
    /// `element_size` is the compute type's. The macro has checked the limit on ranks.
    pub(super) const fn new(
        form: &'static Form,
        operands: &[Known; MAX_TUPLE],
        output: &Known,
        element_size: usize,
    ) -> Self {
        let step = Step {
            places: [Place::Nothing; 3],
            kept: Nest::EMPTY,
            rows: Loop::ONCE,
            columns: Loop::ONCE,
            summed: Nest::EMPTY,
            depth: Loop::ONCE,
            batched: false,
        };
        let program = Self {
            steps: [step; _],
            step_count: 0,
            axes: [[Expected::Batch; _]; _],
            scratch_elements: 0,
            applies: false,
            has_batch: false,
            least_batch: 0,
            terms: 0,
            wide_terms: 0,
            result_elements: 0,
            intermediate_elements: 0,
        };
        let mut builder =
            Builder { form, extents: [Known::UNKNOWN; _], batch: 0, live: [(0, 0); _], intermediates: 0, program };
        if builder.find_extents(operands) {
            builder.build(operands, output, MAX_BYTES / element_size);
        }
        builder.program.applies &= builder.program.scratch_elements * element_size <= MAX_SCRATCH_BYTES;
        builder.program
    }
}

impl Builder {
    const fn operands(&self) -> usize {
        self.form.terms.len() - 1
    }

    const fn labels(&self, term: usize) -> Labels {
        let mut labels = 0;
        each!(axis in self.form.terms[term].len() => { labels |= 1 << self.form.terms[term][axis]; });
        labels
    }

    const fn size(&self, labels: Labels) -> usize {
        let mut size = 1_usize;
        each!(label in self.form.declared.len() => {
            size = size.saturating_mul(if labels >> label & 1 == 1 { self.extents[label] } else { 1 });
        });
        size
    }

    /// Whether all extents are known, but for at most one of the output's.
    const fn find_extents(&mut self, operands: &[Known; MAX_TUPLE]) -> bool {
        each!(operand in self.operands() => {
            each!(axis in self.form.terms[operand].len() => {
                let label = self.form.terms[operand][axis];
                if self.extents[label] == Known::UNKNOWN {
                    self.extents[label] = match self.form.declared[label] {
                        Some(extent) => extent,
                        None => operands[operand].extents[axis],
                    };
                }
            });
        });
        each!(label in self.form.declared.len() => {
            if self.extents[label] == Known::UNKNOWN {
                (self.extents[label], self.batch) = (1, self.batch | 1 << label);
            }
        });
        self.program.has_batch = self.batch != 0;
        self.batch.count_ones() <= 1 && self.batch & !self.labels(self.operands()) == 0
    }

    /// The labels of every tensor along a path, once each has summed those that nothing else has.
    const fn follow(&self, path: &[[usize; 2]]) -> [Labels; MAX_STEPS] {
        let (count, mut labels) = (self.operands(), [0; MAX_STEPS]);
        let mut members = [0_u32; MAX_STEPS];
        each!(tensor in count + path.len() => {
            members[tensor] = match tensor.checked_sub(count) {
                Some(step) => members[path[step][0]] | members[path[step][1]],
                None => 1 << tensor,
            };
            let (mut inside, mut outside) = (0, self.labels(count));
            each!(operand in count => {
                *(if members[tensor] >> operand & 1 == 1 { &mut inside } else { &mut outside }) |= self.labels(operand);
            });
            labels[tensor] = inside & outside;
        });
        labels
    }

    /// A path's products for each index of the batch, its other products, and the elements that it writes.
    const fn cost(&self, path: &[[usize; 2]]) -> [usize; 3] {
        let (labels, mut cost) = (self.follow(path), [0_usize; 3]);
        each!(step in path.len() => {
            let all = labels[path[step][0]] | labels[path[step][1]];
            let kind = if all & self.batch == 0 { 1 } else { 0 };
            cost[kind] = cost[kind].saturating_add(self.size(all));
            cost[2] = cost[2].saturating_add(self.size(labels[self.operands() + step]));
        });
        cost
    }

    /// The cheapest candidate for a long batch.
    const fn choose(&mut self) -> &'static [[usize; 2]] {
        let candidates = self.form.candidates;
        let (mut best, mut least) = (0, self.cost(candidates[0]));
        each!(index in candidates.len() => {
            let cost = self.cost(candidates[index]);
            let first = if cost[0] != least[0] { 0 } else if cost[1] != least[1] { 1 } else { 2 };
            if cost[first] < least[first] {
                (best, least) = (index, cost);
            }
        });
        each!(index in if self.batch == 0 { 0 } else { candidates.len() } => {
            let cost = self.cost(candidates[index]);
            if cost[1] < least[1] {
                let even = (least[1] - cost[1]).div_ceil(cost[0] - least[0]);
                self.program.least_batch = if even > self.program.least_batch { even } else { self.program.least_batch };
            }
        });
        candidates[best]
    }

    const fn build(&mut self, operands: &[Known; MAX_TUPLE], output: &Known, most_elements: usize) {
        let (count, path) = (self.operands(), self.choose());
        let labels = self.follow(path);
        self.program.result_elements = self.size(self.labels(count));
        let mut largest = self.program.result_elements;
        each!(tensor in count + path.len() => {
            let whole = if tensor < count { self.labels(tensor) } else { Labels::MAX };
            let size = self.size(labels[tensor]);
            if whole != labels[tensor] && tensor + 1 < count + path.len() && size > self.program.intermediate_elements {
                self.program.intermediate_elements = size;
            }
            let size = if tensor < count { self.size(whole) } else { size };
            largest = if size > largest { size } else { largest };
        });
        let result = self.given(count, output, Place::Output);
        if largest > most_elements {
            return;
        }
        self.program.applies = true;

        let mut tensors = [Tensor::NOTHING; MAX_STEPS];
        each!(operand in count => { tensors[operand] = self.given(operand, &operands[operand], Place::Operand(operand)); });
        if self.size(Labels::MAX) == 0 {
            // An empty sum has neither operand, and writes zeros.
            if self.program.result_elements > 0 {
                self.step(&Tensor::NOTHING, &Tensor::NOTHING, &result);
            }
        } else if path.is_empty() {
            self.step(&Tensor::NOTHING, &tensors[0], &result);
        } else {
            each!(step in path.len() => {
                let [a, b] = path[step];
                let (a, b) = (self.reduced(&tensors[a], labels[a]), self.reduced(&tensors[b], labels[b]));
                let last = step + 1 == path.len();
                tensors[count + step] = if last { result } else { self.intermediate(&a, &b, labels[count + step]) };
                let (a, b) = (self.turned(&a, &b, &tensors[count + step]), self.turned(&b, &a, &tensors[count + step]));
                self.step(&a, &b, &tensors[count + step]);
            });
        }
    }

    /// One of the caller's tensors, taken to be dense in all but the batch.
    const fn given(&mut self, term: usize, known: &Known, place: Place) -> Tensor {
        let labels = self.form.terms[term];
        let (mut tensor, mut stride) = (Tensor { place, ..Tensor::NOTHING }, 1_usize);
        each!(position in labels.len() => {
            let axis = if known.column_major { position } else { labels.len() - 1 - position };
            let (label, extent) = (labels[axis], self.extents[labels[axis]]);
            if self.batch >> label & 1 == 1 {
                tensor.batched = true;
                continue;
            }
            self.program.axes[term][axis] = Expected::Fixed { extent, stride };
            if extent > 1 {
                (tensor.strides[tensor.rank], tensor.labels) = ((label, stride), tensor.labels | 1 << label);
                tensor.rank += 1;
            }
            stride = stride.saturating_mul(extent);
        });
        tensor
    }

    /// The tensor with only these labels, summed over any others first.
    const fn reduced(&mut self, tensor: &Tensor, labels: Labels) -> Tensor {
        if tensor.labels & !labels == 0 {
            return *tensor;
        }
        let sum = self.intermediate(&Tensor::NOTHING, tensor, labels);
        self.step(&Tensor::NOTHING, tensor, &sum);
        sum
    }

    /// The input, or a copy that is contiguous along the result's fastest label, if `other` reuses it enough to repay that.
    const fn turned(&mut self, input: &Tensor, other: &Tensor, out: &Tensor) -> Tensor {
        const LEAST_REUSE: usize = 5;
        let fastest = out.strides[0].0;
        let reused = self.size(out.labels & !input.labels) >= LEAST_REUSE && other.labels >> fastest & 1 == 0;
        // With more operands there might be no room for the steps.
        if out.rank == 0 || input.stride(fastest) <= 1 || !reused || 3 * self.operands() > MAX_STEPS {
            return *input;
        }
        let mut first = Tensor { labels: input.labels, rank: 1, ..Tensor::NOTHING };
        first.strides[0].0 = fastest;
        let copy = self.intermediate(input, &first, input.labels);
        self.step(&Tensor::NOTHING, input, &copy);
        copy
    }

    /// A result in the scratch memory, laid out like the larger input and then like the smaller.
    const fn intermediate(&mut self, a: &Tensor, b: &Tensor, labels: Labels) -> Tensor {
        let inputs = if self.size(a.labels) > self.size(b.labels) { [a, b] } else { [b, a] };
        let (mut tensor, mut size) = (Tensor { batched: a.batched || b.batched, ..Tensor::NOTHING }, 1);
        each!(input in 2 => {
            each!(axis in inputs[input].rank => {
                let label = inputs[input].strides[axis].0;
                if (labels & !tensor.labels) >> label & 1 == 1 {
                    (tensor.strides[tensor.rank], tensor.labels) = ((label, size), tensor.labels | 1 << label);
                    (tensor.rank, size) = (tensor.rank + 1, size * self.extents[label]);
                }
            });
        });
        let (mut start, mut index) = (0, 0);
        while index < self.intermediates {
            let (from, to) = self.live[index];
            (start, index) = if start < to && from < start + size { (to, 0) } else { (start, index + 1) };
        }
        self.live[self.intermediates] = (start, start + size);
        self.intermediates += 1;
        if start + size > self.program.scratch_elements {
            self.program.scratch_elements = start + size;
        }
        Tensor { place: Place::Scratch(start), ..tensor }
    }

    const fn step(&mut self, a: &Tensor, b: &Tensor, out: &Tensor) {
        let (mut kept, mut summed, mut seen) = (Nest::EMPTY, Nest::EMPTY, 0 as Labels);
        each!(source in 3 => {
            let tensor = [out, b, a][source];
            each!(axis in tensor.rank => {
                let label = tensor.strides[axis].0;
                if seen >> label & 1 == 0 {
                    seen |= 1 << label;
                    let it = Loop { extent: self.extents[label], strides: [a.stride(label), b.stride(label), out.stride(label)] };
                    (if source == 0 { &mut kept } else { &mut summed }).push(it);
                }
            });
        });
        let (terms, width) = (kept.count() * summed.count(), kept.loops[0].extent);
        self.program.terms += terms;
        self.program.wide_terms += if width == 4 || width >= 8 || summed.loops[0].extent >= 32 { terms } else { 0 };

        // The rows reuse the vectors that the columns read.
        let columns = kept.take(0);
        let vectors = if columns.strides[1] == 0 { 0 } else { 1 };
        let mut row = 0;
        while row < kept.len && kept.loops[row].strides[vectors] != 0 {
            row += 1;
        }
        let (rows, depth) = (kept.take(row), summed.take(0));
        let places = [a.place, b.place, out.place];
        self.program.steps[self.program.step_count] =
            Step { places, kept, rows, columns, summed, depth, batched: out.batched };

        // A batch runs its steps out of this order, and again and again, so it reuses no memory.
        each!(index in if self.batch == 0 { self.intermediates } else { 0 } => {
            each!(input in 2 => {
                if let Place::Scratch(start) = places[input] && start == self.live[index].0 {
                    self.live[index] = (0, 0);
                }
            });
        });
        self.program.step_count += 1;
    }
}
