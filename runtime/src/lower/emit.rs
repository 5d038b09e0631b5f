//! Turning an arranged graph into stages of kernels, and giving every tensor its place.

use std::ops::Range;

use einfold_planner::Network;

use super::chooser::Chooser;
use super::chunks::Chunking;
use super::graph::{Graph, Node};
use super::kernels::Kernels;
use super::workspace::{Placement, Workspace};
use super::{Address, Chunks, Kernel, Op, Place, Program, Purpose, Slices, Stage, Sum, forks};
use crate::operand::MAX_TUPLE;

/// How many terms are added in a row before their sum moves to the next buffer.
const FAN_IN: u64 = 128;

/// Slices whose intermediates are larger than this run one at a time. Their steps share well between threads.
const SEATED_BYTES: usize = 8 << 20;

/// How many times in a row subtrees are looked for.
const MOST_FORKS: usize = 6;

/// What a program may spend memory on to be fast.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Room {
    pub(super) threads: usize,
    /// Whether each thread may have its own chunks or slices.
    pub(super) loops: bool,
    /// Whether each thread may have its own subtrees.
    pub(super) forks: bool,
    /// The most scratch memory of one kernel.
    pub(super) scratch: usize,
    /// The most memory of all the large kernels' tables.
    pub(super) tables: usize,
}

impl Room {
    pub(super) const LEAST: Self = Self { threads: 1, loops: false, forks: false, scratch: 0, tables: 0 };
}

/// The program for a result without elements.
pub(super) fn nothing(network: &Network) -> Program {
    program(network, Vec::new(), Vec::new(), 0)
}

pub(super) fn emit(
    network: &Network,
    graph: &Graph,
    chunking: Option<Chunking>,
    room: Room,
    chooser: &mut Chooser,
) -> Program {
    let mut emitter = Emitter::new(graph, room, chooser);
    let stages = match chunking {
        Some(chunking) => emitter.chunks(graph, chunking),
        None if graph.gathers() || graph.slices() > 1 => emitter.slices(graph),
        None => emitter.sequence(graph, &graph.nodes),
    };
    emitter.finish(network, stages)
}

fn program(network: &Network, ops: Vec<Op>, mut stages: Vec<Stage>, workspace_bytes: usize) -> Program {
    if matches!(stages[..], [Stage::Ops(_)]) && ops.iter().all(|op| matches!(*op.kernel, Kernel::Cpu(_))) {
        stages.clear();
    }
    let bases = (network.operands() > MAX_TUPLE).then(|| (Address::OPERANDS + network.operands()) * size_of::<usize>());
    let output_shape = network.output_shape();
    Program {
        own_bytes: size_of_val(&ops[..]),
        ops,
        stages,
        workspace_bytes: workspace_bytes.saturating_add(bases.unwrap_or(0)),
        bases_offset: bases.map(|_| workspace_bytes),
        clears: network.is_empty(),
        output_elements: output_shape.iter().product(),
        output_shape,
        threads: None,
    }
}

struct Emitter<'a> {
    room: Room,
    kernels: Kernels<'a>,
    /// Their addresses are filled in once all buffers are known.
    ops: Vec<(Op, [Place; 4])>,
    /// For each tensor that has been written.
    places: Vec<Place>,
    /// For each tensor, the end of the workspace that it belongs at.
    upper: Vec<bool>,
    /// The tensor that the path ends in.
    result: usize,
    shared: Workspace,
    /// The shared buffers before this one outlive the loop that is being emitted.
    kept: usize,
    /// The seats of the stage that is being emitted, and the shared buffers that it reads last.
    seated: Option<(Workspace, Vec<usize>)>,
    /// How often a call runs the ops that are being emitted.
    times: f64,
    /// For each stage with seats: the shared buffer that holds them, and how each is divided.
    seats: Vec<(usize, Placement)>,
    exponents: Option<usize>,
}

impl<'a> Emitter<'a> {
    fn new(graph: &Graph, room: Room, chooser: &'a mut Chooser) -> Self {
        let mut upper = vec![false; graph.tensors.len()];
        for node in graph.nodes.iter().rev() {
            node.inputs().for_each(|input| upper[input] = !upper[node.out]);
        }
        Self {
            room,
            kernels: Kernels::new(chooser, room.scratch, room.tables),
            ops: Vec::with_capacity(graph.nodes.len()),
            places: graph.tensors.iter().map(|tensor| tensor.place.unwrap_or(Place::Zero)).collect(),
            upper,
            result: graph.tensors.len() - 1 - usize::from(graph.gathers()),
            shared: Workspace::default(),
            kept: 0,
            seated: None,
            times: 1.0,
            seats: Vec::new(),
            exponents: None,
        }
    }

    /// Nodes that run once each: first any subtrees that run side by side, and then the rest.
    fn sequence(&mut self, graph: &Graph, nodes: &[Node]) -> Vec<Stage> {
        if !self.room.forks || self.room.threads == 1 || self.seated.is_some() || nodes.len() < 2 {
            return vec![Stage::Ops(self.run(graph, nodes))];
        }
        let mut nodes = nodes.iter().map(|node| (*node, self.kernels.chooser.cycles(graph, node))).collect();
        let mut stages = Vec::new();
        while stages.len() < MOST_FORKS
            && let Some(tasks) =
                forks::take(graph, &mut nodes, self.room.threads, self.kernels.chooser.cycles_per_thread())
        {
            stages.push(self.fork(graph, &tasks));
        }
        stages.push(Stage::Ops(self.run(graph, nodes.iter().map(|(node, _)| node))));
        stages
    }

    fn fork(&mut self, graph: &Graph, tasks: &[Vec<Node>]) -> Stage {
        let mut read = vec![false; graph.tensors.len()];
        tasks.iter().flatten().flat_map(Node::inputs).for_each(|input| read[input] = true);
        for out in tasks.iter().flatten().map(|node| node.out).filter(|&out| !read[out]) {
            self.places[out] = self.take(graph.bytes(out), self.upper[out]);
        }
        let seats = self.room.threads;
        let tasks = self.in_seats(seats, |this| tasks.iter().map(|task| this.run(graph, task)).collect());
        Stage::Fork { tasks, seats }
    }

    fn chunks(&mut self, graph: &Graph, chunking: Chunking) -> Vec<Stage> {
        let Chunking { label, whole_extent, parts } = chunking;
        let (chunked, whole): (Vec<Node>, Vec<Node>) = graph.nodes.iter().partition(|it| chunking.covers(graph, it));
        // The nodes are in order, so all from the sum of the parts on can wait for it.
        let before = whole.iter().take_while(|node| parts.is_none_or(|[_, all]| node.b != all)).count();
        let mut stages = self.sequence(graph, &whole[..before]);
        if let Some([part, all]) = parts {
            let place = self.take(graph.bytes(all), self.upper[all]);
            (self.places[part], self.places[all]) = (place, place);
        }
        let (extent, count) = (graph.extents[label], whole_extent.div_ceil(graph.extents[label]));
        let seats = self.worthwhile_seats(graph, &chunked, count as u64);
        self.kept = self.shared.taken();
        let [ops, last] = self.in_seats(seats, |this| {
            this.times = count as f64;
            let ops = this.run(graph, &chunked);
            this.times = 1.0;
            match whole_extent % extent {
                0 => [ops.clone(), ops],
                rest => [ops, this.run(&graph.with_extent(label, rest), &chunked)],
            }
        });
        stages.push(Stage::Chunks(Chunks { label, extent, count, ops, last, seats }));
        if parts.is_some() {
            self.kept = 0;
            stages.extend(self.sequence(graph, &whole[before..]));
        }
        stages
    }

    fn slices(&mut self, graph: &Graph) -> Vec<Stage> {
        let (each, once): (Vec<Node>, Vec<Node>) = (graph.nodes.iter().filter(|node| node.out <= self.result))
            .partition(|node| graph.tensors[node.out].varies || node.out == self.result);
        let mut stages = self.sequence(graph, &once);

        let small = each.iter().all(|node| graph.bytes(node.out) <= SEATED_BYTES);
        let seats = if self.room.loops && small { self.worthwhile_seats(graph, &each, graph.slices()) } else { 1 };
        // Too few slices would leave threads idle, which could share the steps instead.
        let idle = graph.slices().checked_next_multiple_of(self.room.threads as u64).map(|it| it - graph.slices());
        let seats = if idle.unwrap_or(0) > graph.slices() / 4 { 1 } else { seats };
        if graph.scaled {
            self.exponents = Some(self.shared.take((seats + graph.blocks as usize) * size_of::<i64>(), false));
        }
        // What no slice changes stays for all of them. Without a sliced label there is only one.
        self.kept = if graph.slices() > 1 { self.shared.taken() } else { 0 };
        self.times = graph.slices() as f64;
        let slices = match seats {
            1 => self.slice(graph, &each, seats),
            _ => self.in_seats(seats, |this| this.slice(graph, &each, seats)),
        };
        stages.push(Stage::Slices(Box::new(slices)));
        stages
    }

    /// One slice's steps, and the ops around them.
    fn slice(&mut self, graph: &Graph, nodes: &[Node], seats: usize) -> Slices {
        let (result, output) = (self.result, graph.tensors.len() - 1);
        let mut spans = Vec::new();
        if graph.gathers() {
            // A slice that has an exponent of its own must be complete before it is added.
            spans.extend((graph.scaled && graph.terms > 1).then_some(1));
            spans.push(1);
            let next = |&span: &u64| span.checked_mul(FAN_IN).filter(|&span| span < graph.terms);
            spans.extend(std::iter::successors(next(&1), next));
        }
        // With one slice, its buffer need not be there until the last step.
        let early = if graph.terms > 1 { spans.len() } else { 0 };
        let mut buffers: Vec<_> = (0..early).map(|_| self.take(graph.bytes(result), self.upper[result])).collect();
        buffers.first().into_iter().for_each(|&first| self.places[result] = first);
        let each = self.sequence(graph, nodes);
        buffers.resize(spans.len(), self.places[result]);

        let sum = buffers.last().map(|&top| {
            let (merges, merge) = (self.ops.len(), Node { a: None, b: result, out: result, purpose: Purpose::Gather });
            for (level, &buffer) in buffers.iter().enumerate() {
                self.op(graph, &merge, [Place::Zero, buffer, buffers.get(level + 1).copied().unwrap_or(top)]);
            }
            let gather = self.op(graph, &Node { out: output, ..merge }, [Place::Zero, top, Place::Output]);
            Sum { spans, merges, gather, exponents: None }
        });
        let clear = Node { a: None, b: graph.zero, out: output, purpose: Purpose::Clear };
        let clear = self.op(graph, &clear, [Place::Zero, Place::Zero, Place::Output]);
        Slices { each, blocks: graph.blocks, terms: graph.terms, sum, clear, seats }
    }

    /// How many threads some nodes repay, if they run so many times.
    fn worthwhile_seats(&mut self, graph: &Graph, nodes: &[Node], times: u64) -> usize {
        let cycles: f64 = nodes.iter().map(|node| self.kernels.chooser.cycles(graph, node)).sum();
        let repaid = (cycles * times as f64 / self.kernels.chooser.cycles_per_thread()) as u64;
        times.min(repaid).clamp(1, self.room.threads as u64) as usize
    }

    /// Emits a stage whose threads each have their own buffers.
    fn in_seats<R>(&mut self, seats: usize, stage: impl FnOnce(&mut Self) -> R) -> R {
        self.seated = Some(Default::default());
        let stage = stage(self);
        let (seat, finished) = self.seated.take().unwrap_or_default();
        let placement = seat.place();
        let buffer = self.shared.take(placement.bytes.saturating_mul(seats), false);
        finished.into_iter().chain([buffer]).for_each(|buffer| self.shared.release(buffer));
        self.seats.push((buffer, placement));
        stage
    }

    /// Nodes that run in order. Each takes a buffer for its result, unless that has a place, and frees its inputs'.
    fn run<'n>(&mut self, graph: &Graph, nodes: impl IntoIterator<Item = &'n Node>) -> Range<usize> {
        let first = self.ops.len();
        for node in nodes {
            if self.places[node.out] == Place::Zero {
                self.places[node.out] = self.take(graph.bytes(node.out), self.upper[node.out]);
            }
            let places = [node.a.unwrap_or(graph.zero), node.b, node.out].map(|tensor| self.places[tensor]);
            self.op(graph, node, places);
            for input in node.inputs() {
                if self.release(self.places[input]) {
                    self.places[input] = Place::Zero;
                }
            }
        }
        first..self.ops.len()
    }

    /// Adds an op, and returns its position.
    fn op(&mut self, graph: &Graph, node: &Node, [a, b, out]: [Place; 3]) -> usize {
        let threads = if self.seated.is_some() { 1 } else { self.room.threads };
        let kernel = self.kernels.compile(graph.step(node), threads, self.times);
        let scratch = match kernel.scratch_bytes() {
            0 => Place::Zero,
            bytes => self.take(bytes, self.upper[node.out]),
        };
        self.release(scratch);
        let addresses = [node.a.unwrap_or(graph.zero), node.b, node.out, graph.zero]
            .map(|tensor| Address { moves: graph.tensors[tensor].moves.as_slice().into(), ..Address::default() });
        let scales = (graph.scaled && out != Place::Output)
            .then(|| (graph.tensors[node.out].storage.scalar, graph.bytes(node.out)));
        let op = Op { kernel, addresses, last: node.out == self.result, scales, purpose: node.purpose };
        self.ops.push((op, [a, b, out, scratch]));
        self.ops.len() - 1
    }

    fn take(&mut self, bytes: usize, upper: bool) -> Place {
        match &mut self.seated {
            Some((seat, _)) => Place::Seat(self.seats.len(), seat.take(bytes, upper)),
            None => Place::Shared(self.shared.take(bytes, upper)),
        }
    }

    /// Whether the place was a buffer that nothing needs any more.
    fn release(&mut self, place: Place) -> bool {
        match (place, &mut self.seated) {
            (Place::Seat(_, buffer), Some((seat, _))) => seat.release(buffer),
            (Place::Shared(buffer), Some((_, finished))) if buffer >= self.kept => finished.push(buffer),
            (Place::Shared(buffer), None) if buffer >= self.kept => self.shared.release(buffer),
            _ => return false,
        }
        true
    }

    /// Places the buffers, and fills in the addresses.
    fn finish(self, network: &Network, mut stages: Vec<Stage>) -> Program {
        let Placement { offsets, bytes } = self.shared.place();
        let locate = |address: &mut Address, place| {
            (address.base, address.offset, address.seat_stride) = match place {
                Place::Operand(index) => (Address::OPERANDS + index, 0, 0),
                Place::Output => (Address::OUTPUT, 0, 0),
                Place::Shared(buffer) => (Address::WORKSPACE, offsets[buffer], 0),
                Place::Seat(stage, buffer) => {
                    let (seats, seat) = &self.seats[stage];
                    (Address::WORKSPACE, offsets[*seats].saturating_add(seat.offsets[buffer]), seat.bytes)
                }
                Place::Zero => (Address::ZERO, 0, 0),
            };
        };
        if let (Some(buffer), Some(Stage::Slices(slices))) = (self.exponents, stages.last_mut())
            && let Some(sum) = &mut slices.sum
        {
            locate(sum.exponents.insert(Address::default()), Place::Shared(buffer));
        }
        let mut ops = Vec::with_capacity(self.ops.len());
        for (mut op, places) in self.ops {
            op.addresses.iter_mut().zip(places).for_each(|(address, place)| locate(address, place));
            ops.push(op);
        }
        let program = program(network, ops, stages, bytes);
        Program { own_bytes: program.own_bytes + self.kernels.bytes(), ..program }
    }
}
