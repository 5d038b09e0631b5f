//! Path → Program: for given element types and strides, the kernels, the intermediates' layouts and one workspace.

mod arrange;
mod chunks;
mod emit;
mod graph;
mod layout;
mod workspace;

use einfold_cpu::{Kernel, Scalar};
use einfold_planner::{Label, Network, Path};

use crate::Error;
use crate::operand::MAX_TUPLE;
use arrange::Chooser;
use graph::Graph;
pub(crate) use layout::{Layout, Storage};

/// What a program is made for, beside its network and path.
pub(crate) struct Target<'a> {
    pub(crate) compute: Scalar,
    pub(crate) operands: &'a [Layout],
    pub(crate) output: &'a Layout,
    /// Whether `alpha` or `beta` has an imaginary part.
    pub(crate) complex_factors: bool,
    /// Asked only if the work is worth sharing, because asking rayon starts its pool.
    pub(crate) threads: &'a dyn Fn() -> usize,
}

/// A contraction, ready to run.
#[derive(Default)]
pub(crate) struct Program {
    /// What runs once, in order.
    pub(crate) whole: Vec<Op>,
    /// What then runs for each chunk of the output.
    pub(crate) chunks: Option<Chunks>,
    /// The intermediates and the kernels' scratch memory.
    pub(crate) workspace_bytes: usize,
    /// Where in the workspace the table of base addresses is, if it is too long for the stack.
    pub(crate) bases_offset: Option<usize>,
    /// Whether it only writes the zeros of an empty sum, which no `alpha` may turn into NaN.
    pub(crate) clears: bool,
    pub(crate) output_shape: Vec<usize>,
    pub(crate) output_elements: usize,
    /// The thread count that it was made for, if that mattered.
    pub(crate) threads: Option<usize>,
}

/// The steps that have one of the output's labels, run on a range of it at a time so that intermediates stay in cache.
pub(crate) struct Chunks {
    pub(crate) label: Label,
    pub(crate) extent: usize,
    pub(crate) count: usize,
    pub(crate) ops: Vec<Op>,
    /// The same for the last chunk, if that is shorter.
    pub(crate) last: Option<Vec<Op>>,
    pub(crate) threads: usize,
    /// Where in the workspace the first thread's own memory begins, and how large each thread's is.
    pub(crate) seats_offset: usize,
    pub(crate) seat_bytes: usize,
}

/// One kernel, and where its tensors are.
pub(crate) struct Op {
    pub(crate) kernel: Kernel,
    /// `a`, `b`, the result and the scratch memory.
    pub(crate) addresses: [Address; 4],
    pub(crate) work: Work,
}

/// A [`Place`] in the form that is quickest to look up: an offset from one of a call's base addresses.
pub(crate) struct Address {
    pub(crate) base: usize,
    pub(crate) offset: usize,
    /// The bytes from one chunk to the next.
    pub(crate) chunk_stride: isize,
    /// Whether the offset is in the running thread's own part of the workspace.
    pub(crate) in_seat: bool,
}

impl Address {
    pub(crate) const ZERO: usize = 0;
    pub(crate) const OUTPUT: usize = 1;
    pub(crate) const WORKSPACE: usize = 2;
    /// The first of them.
    pub(crate) const OPERANDS: usize = 3;

    fn of(place: Place) -> Self {
        let (base, offset) = match place {
            Place::Operand(index) => (Self::OPERANDS + index, 0),
            Place::Output => (Self::OUTPUT, 0),
            Place::Shared(offset) | Place::Seat(offset) => (Self::WORKSPACE, offset),
            Place::Zero => (Self::ZERO, 0),
        };
        Self { base, offset, chunk_stride: 0, in_seat: matches!(place, Place::Seat(_)) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Operand(usize),
    Output,
    /// An offset in the workspace.
    Shared(usize),
    /// An offset in the running thread's own part of the workspace.
    Seat(usize),
    /// A single zero, which also stands for the `a` that a sum lacks.
    Zero,
}

/// What a kernel is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Work {
    /// Summing the labels that only this operand has, or all that there is to do for a lone operand.
    Reduce(usize),
    /// This step of the path.
    Step(usize),
    /// Writing the zeros of an empty sum.
    Clear,
}

pub(crate) fn lower(network: &Network, path: &Path, target: &Target<'_>) -> Result<Program, Error> {
    let output_shape = network.output_shape();
    let output_elements = output_shape.iter().product();
    let mut program = Program { output_shape, output_elements, clears: network.is_empty(), ..Program::default() };
    if output_elements > 0 {
        let mut chooser = Chooser::new();
        let mut graph = Graph::new(network, path, target)?;
        let mut cycles = arrange::arrange(&mut graph, &mut chooser);
        if cycles >= 2.0 * einfold_cpu::CYCLES_PER_THREAD {
            program.threads = Some((target.threads)());
        }
        let chunking = chunks::choose(&mut graph, &mut chooser, &mut cycles, program.threads.unwrap_or(1));
        emit::emit(&graph, chunking, &mut chooser, cycles, &mut program);
    }
    if network.operands() > MAX_TUPLE {
        let bytes = (Address::OPERANDS + network.operands()) * size_of::<usize>();
        program.bases_offset = Some(program.workspace_bytes);
        program.workspace_bytes = program.workspace_bytes.saturating_add(bytes);
    }
    Ok(program)
}
