//! Running the path on chunks of one label. It costs no extra product, and keeps intermediates in cache.

use std::cmp::Reverse;

use einfold_planner::Label;

use super::arrange::arrange;
use super::chooser::Chooser;
use super::graph::{Graph, Node};

/// What the largest intermediate of a chunk should fit in. The larger size serves steps that need width to be fast.
const CHUNK_BYTES: [usize; 2] = [64 << 10, 512 << 10];

/// Intermediates beyond this come from main memory, and beyond [`HUGE_BYTES`] may not fit in it.
const LARGE_BYTES: usize = 2 << 20;
const HUGE_BYTES: usize = 256 << 20;

/// How many labels are tried.
const LABELS: usize = 4;

/// Where the label is summed, a chunk's intermediates are at least so many times its part of the sum, since all parts are kept.
const PART_RATIO: usize = 16;

/// What adding up the parts takes, for each of their bytes.
const PART_CYCLES: f64 = 0.2;

/// A label whose extent in the graph has been cut to one chunk's.
#[derive(Clone, Copy)]
pub(super) struct Chunking {
    pub(super) label: Label,
    pub(super) whole_extent: usize,
    /// If the label is summed: the tensor of one chunk's part of that sum, and the tensor of all parts.
    pub(super) parts: Option<[usize; 2]>,
}

impl Chunking {
    /// Whether a node runs once for each chunk.
    pub(super) fn covers(self, graph: &Graph, node: &Node) -> bool {
        node.inputs().any(|input| graph.tensors[input].has(self.label))
    }
}

/// The graph of one chunk, if chunks should be faster than the graph's estimated `cycles`.
pub(super) fn choose(graph: &Graph, chooser: &mut Chooser, cycles: f64, threads: usize) -> Option<(Graph, Chunking)> {
    if graph.gathers() || graph.slices() > 1 {
        return None;
    }
    let mut best = (cycles + spill_cycles(graph, None), None);
    for (bytes, label, part_bytes) in labels(graph) {
        let chunking = Chunking { label, whole_extent: graph.extents[label], parts: None };
        for budget in CHUNK_BYTES.map(|it| it.max(PART_RATIO * part_bytes)).into_iter().filter(|&it| bytes > 2 * it) {
            let extent = chunk_extent(chunking.whole_extent, bytes.div_ceil(budget), threads);
            let chunk = graph.with_extent(label, extent);
            let parts = part_bytes.saturating_mul(chunking.whole_extent / extent);
            let spills = spill_cycles(&chunk, Some(chunking)) + parts as f64 * (PART_CYCLES + spill_per_byte(parts));
            let found = chunked_cycles(&chunk, chunking, chooser, threads) + spills;
            if found < best.0 {
                best = (found, Some((chunk, chunking)));
            }
        }
    }
    let (mut chunk, mut chunking) = best.1?;
    arrange(&mut chunk, chooser);
    let extent = chunk.extents[chunking.label];
    let count = chunking.whole_extent.div_ceil(extent);
    for tensor in chunk.tensors.iter_mut().filter(|tensor| tensor.place.is_some()) {
        tensor.move_along(chunking.label, extent, 1, count as u64);
    }
    if !chunk.output().has(chunking.label) {
        chunking.parts = Some(chunk.sum_in_parts(chunking.label, count));
    }
    Some((chunk, chunking))
}

/// The most promising labels. Each comes with the bytes of its largest intermediate, and of the result of its sum.
fn labels(graph: &Graph) -> impl Iterator<Item = (usize, Label, usize)> {
    let (mut largest, mut sums) = (vec![0; graph.extents.len()], vec![0; graph.extents.len()]);
    for tensor in graph.intermediates() {
        let (bytes, next) = (graph.bytes(tensor), graph.nodes[graph.tensors[tensor].reader].out);
        for label in graph.tensors[tensor].labels() {
            largest[label] = bytes.max(largest[label]);
            if !graph.tensors[next].has(label) {
                sums[label] = graph.bytes(next);
            }
        }
    }
    let worthwhile = |&label: &Label| largest[label] / 2 > CHUNK_BYTES[0].max(sums[label].saturating_mul(PART_RATIO));
    // To cut a sum whose every term is beyond the caches is slicing, which is for a memory limit to ask.
    let cached =
        |&label: &Label| sums[label] == 0 || largest[label] <= LARGE_BYTES.saturating_mul(graph.extents[label]);
    let mut labels: Vec<_> = (0..largest.len()).filter(worthwhile).filter(cached).collect();
    labels.sort_unstable_by_key(|&label| Reverse((largest[label], sums[label] == 0, graph.extents[label], label)));
    labels.into_iter().take(LABELS).map(move |label| (largest[label], label, sums[label]))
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
            Some(Chunking { label, whole_extent, .. }) if graph.tensors[tensor].has(label) => {
                whole_extent / graph.extents[label]
            }
            _ => 1,
        };
        spill_per_byte(bytes) * bytes as f64 * repeats as f64
    };
    graph.intermediates().map(spill).sum()
}

fn spill_per_byte(bytes: usize) -> f64 {
    match bytes {
        ..LARGE_BYTES => 0.0,
        LARGE_BYTES..HUGE_BYTES => 0.2,
        HUGE_BYTES.. => 2.0,
    }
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
