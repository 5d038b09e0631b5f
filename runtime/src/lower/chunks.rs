//! Running the path on chunks of one of the output's labels. It costs no extra product, and keeps intermediates in cache.

use einfold_planner::Label;

use super::arrange::arrange;
use super::chooser::Chooser;
use super::graph::{Graph, Node};

/// What the largest intermediate of a chunk should fit in. The larger size serves steps that need width to be fast.
const CHUNK_BYTES: [usize; 2] = [64 << 10, 512 << 10];

/// Intermediates beyond this come from main memory, and beyond [`HUGE_BYTES`] may not fit in it.
const LARGE_BYTES: usize = 2 << 20;
const HUGE_BYTES: usize = 256 << 20;

/// How many of the output's labels are tried.
const LABELS: usize = 4;

/// A label whose extent in the graph has been cut to one chunk's.
#[derive(Clone, Copy)]
pub(super) struct Chunking {
    pub(super) label: Label,
    pub(super) whole_extent: usize,
}

impl Chunking {
    /// Whether a node runs once for each chunk.
    pub(super) fn covers(self, graph: &Graph, node: &Node) -> bool {
        graph.tensors[node.out].has(self.label)
    }
}

/// The graph of one chunk, if chunks should be faster than the graph's estimated `cycles`.
pub(super) fn choose(graph: &Graph, chooser: &mut Chooser, cycles: f64, threads: usize) -> Option<(Graph, Chunking)> {
    if graph.gathers() || graph.slices() > 1 {
        return None;
    }
    let largest = |label: Label| {
        let holders = graph.intermediates().filter(|&tensor| graph.tensors[tensor].has(label));
        holders.map(|tensor| graph.bytes(tensor)).max().unwrap_or(0)
    };
    let mut labels: Vec<_> =
        graph.output().labels().map(|label| (largest(label), graph.extents[label], label)).collect();
    labels.retain(|&(bytes, ..)| bytes > 2 * CHUNK_BYTES[0]);
    labels.sort_unstable_by(|x, y| y.cmp(x));

    let mut best = (cycles + spill_cycles(graph, None), None);
    for &(bytes, whole_extent, label) in labels.iter().take(LABELS) {
        for budget in CHUNK_BYTES.into_iter().filter(|&budget| bytes > 2 * budget) {
            let chunking = Chunking { label, whole_extent };
            let chunk = graph.with_extent(label, chunk_extent(whole_extent, bytes.div_ceil(budget), threads));
            let found = chunked_cycles(&chunk, chunking, chooser, threads) + spill_cycles(&chunk, Some(chunking));
            if found < best.0 {
                best = (found, Some((chunk, chunking)));
            }
        }
    }
    let (mut chunk, chunking) = best.1?;
    arrange(&mut chunk, chooser);
    let extent = chunk.extents[chunking.label];
    for tensor in chunk.tensors.iter_mut().filter(|tensor| tensor.place.is_some()) {
        tensor.move_along(chunking.label, extent, 1, chunking.whole_extent.div_ceil(extent) as u64);
    }
    Some((chunk, chunking))
}

/// The extent of about `count` chunks: a whole number of registers if it is large enough for that.
fn chunk_extent(whole: usize, count: usize, threads: usize) -> usize {
    let extent = whole.div_ceil(count.next_multiple_of(threads));
    match [16, 8, 4].into_iter().find(|&lanes| 4 * extent >= 3 * lanes && lanes < whole) {
        Some(lanes) => (extent - extent % lanes).max(lanes),
        None => extent,
    }
}

/// What writing the intermediates out to memory adds to the steps' own estimates.
fn spill_cycles(graph: &Graph, chunking: Option<Chunking>) -> f64 {
    let spill = |tensor: usize| {
        let bytes = graph.bytes(tensor);
        let repeats = match chunking {
            Some(Chunking { label, whole_extent }) if graph.tensors[tensor].has(label) => {
                whole_extent / graph.extents[label]
            }
            _ => 1,
        };
        let per_byte = match bytes {
            ..LARGE_BYTES => 0.0,
            LARGE_BYTES..HUGE_BYTES => 0.2,
            HUGE_BYTES.. => 2.0,
        };
        per_byte * bytes as f64 * repeats as f64
    };
    graph.intermediates().map(spill).sum()
}

fn chunked_cycles(chunk: &Graph, chunking: Chunking, chooser: &mut Chooser, threads: usize) -> f64 {
    let chunks = chunking.whole_extent as f64 / chunk.extents[chunking.label] as f64;
    // A thread that has no chunk left waits for the others.
    let rounds = (chunks / threads as f64).ceil() * threads as f64;
    let cycles = |node: &Node| {
        let cycles = chooser.cycles(chunk, node);
        if !chunking.covers(chunk, node) {
            return cycles;
        }
        // A step's estimate takes its small tensors to be in cache, but the caller's come from memory for each chunk.
        let given = node.inputs().chain([node.out]).filter(|&tensor| chunk.tensors[tensor].place.is_some());
        let fetched = given.filter(|&tensor| chunk.tensors[tensor].has(chunking.label));
        rounds * (cycles + fetched.map(|tensor| fetch_cycles(chunk, tensor)).sum::<f64>())
    };
    chunk.nodes.iter().map(cycles).sum()
}

/// The cycles to fetch a chunk's part of a tensor, which wastes more of each line the shorter its runs are.
fn fetch_cycles(chunk: &Graph, tensor: usize) -> f64 {
    let mut run = 1;
    for &(label, stride) in &chunk.tensors[tensor].strides {
        if stride.unsigned_abs() == run {
            run *= chunk.extents[label];
        }
    }
    chunk.bytes(tensor) as f64 * (0.5 + 128.0 / (run * chunk.tensors[tensor].storage.scalar.size()) as f64) / 8.0
}
