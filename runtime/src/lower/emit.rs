//! Compiling an arranged graph's nodes to kernels, and giving every tensor its place.

use einfold_cpu::{CYCLES_PER_THREAD, Kernel};

use super::arrange::Chooser;
use super::chunks::Chunking;
use super::graph::{Graph, Node};
use super::workspace::Workspace;
use super::{Address, Chunks, Op, Place, Program};

pub(super) fn emit(
    graph: &Graph,
    chunking: Option<Chunking>,
    chooser: &mut Chooser,
    cycles: f64,
    program: &mut Program,
) {
    let threads = program.threads.unwrap_or(1);
    let (chunked, whole): (Vec<Node>, Vec<Node>) =
        graph.nodes.iter().partition(|node| chunking.is_some_and(|chunking| chunking.covers(graph, node)));
    let places = graph.tensors.iter().map(|tensor| tensor.place.unwrap_or(Place::Zero)).collect();
    let mut emitter = Emitter { chooser, places };
    (program.whole, program.workspace_bytes) = emitter.ops(graph, &whole, threads, Place::Shared);

    let Some(Chunking { label, whole_extent }) = chunking else { return };
    let extent = graph.extents[label];
    let mut seat_bytes = 0;
    let mut chunk_ops = |graph: &Graph| {
        let (mut ops, bytes) = emitter.ops(graph, &chunked, 1, Place::Seat);
        seat_bytes = bytes.max(seat_bytes);
        for (op, node) in ops.iter_mut().zip(&chunked) {
            for (address, tensor) in op.addresses.iter_mut().zip([node.a, Some(node.b), Some(node.out)]) {
                if let Some(given) = tensor.map(|tensor| &graph.tensors[tensor]).filter(|it| it.place.is_some()) {
                    address.chunk_stride = given.stride(label) * (extent * given.storage.scalar.size()) as isize;
                }
            }
        }
        ops
    };
    let ops = chunk_ops(graph);
    let last =
        (!whole_extent.is_multiple_of(extent)).then(|| chunk_ops(&graph.with_extent(label, whole_extent % extent)));
    let count = whole_extent.div_ceil(extent);
    let threads = threads.min(count).min((cycles / CYCLES_PER_THREAD) as usize).max(1);
    let seats_offset = program.workspace_bytes;
    program.workspace_bytes = seats_offset.saturating_add(seat_bytes.saturating_mul(threads));
    program.chunks = Some(Chunks { label, extent, count, ops, last, threads, seats_offset, seat_bytes });
}

struct Emitter<'a> {
    chooser: &'a mut Chooser,
    /// For each tensor that has been written.
    places: Vec<Place>,
}

impl Emitter<'_> {
    /// The nodes' kernels, and the size of the `region` that their results and scratch memory share.
    fn ops(&mut self, graph: &Graph, nodes: &[Node], threads: usize, region: fn(usize) -> Place) -> (Vec<Op>, usize) {
        let mut workspace = Workspace::default();
        let op = |node: &Node| {
            let step = graph.step(node);
            let mut strategy = self.chooser.choose(step.clone()).strategy;
            strategy.threads = strategy.threads.min(threads);
            let kernel = Kernel::new(&step, strategy, self.chooser.isa).expect("a chosen strategy applies");
            if graph.tensors[node.out].place.is_none() {
                self.places[node.out] = region(workspace.take(graph.bytes(node.out)));
            }
            let scratch = match kernel.scratch_bytes() {
                0 => Place::Zero,
                bytes => region(workspace.take(bytes)),
            };
            let [a, b] = [node.a.map_or(Place::Zero, |a| self.places[a]), self.places[node.b]];
            for finished in [a, b, scratch] {
                if let Place::Shared(offset) | Place::Seat(offset) = finished
                    && finished == region(offset)
                {
                    workspace.release(offset);
                }
            }
            Op { kernel, addresses: [a, b, self.places[node.out], scratch].map(Address::of), work: node.work }
        };
        (nodes.iter().map(op).collect(), workspace.peak)
    }
}
