//! Choosing which nodes run on one chunk of an axis at a time. It costs no extra product, and keeps intermediates in cache.

use std::cmp::Reverse;

use einfold_ir::{Backend, Graph, Home, Label, Labels, Margins, Node};
use einfold_planner::sort::sort_by_key;

use super::arrange::arrange;
use super::cut::{Region, Track};
use super::{ESTIMATE_SECONDS, SEARCH_SHARE, estimate, runs, seconds};

/// An intermediate of this size stays in any core's caches.
const SMALL_BYTES: usize = 128 << 10;

/// An intermediate of this size comes from main memory, and one of [`HUGE_BYTES`] may not fit in it.
const LARGE_BYTES: usize = 2 << 20;
const HUGE_BYTES: usize = 256 << 20;

/// What it takes to write a byte to main memory and read it again.
const SPILL_SECONDS: f64 = 7e-11;

/// What it takes to fetch a byte of the caller's from main memory, and to start on each run of them.
const FETCH_SECONDS: [f64; 2] = [2.3e-11, 6e-9];

/// How many axes of an intermediate are tried.
const AXES: usize = 4;

/// A product needs chunks of about this extent to be fast. With narrower ones, a second axis is tried as well.
const WIDE: usize = 256;

/// Where the label is summed, each chunk writes its own part of the sum, and all parts are kept. So a chunk's
/// intermediates should be at least this many times its part.
const PART_RATIO: usize = 16;

/// The graph with loops over chunks, if that should be faster. Each large intermediate, from the largest, may get one.
pub(super) fn choose(graph: &Graph, backend: &impl Backend, threads: usize) -> Option<Graph> {
    if graph.nodes.len() < 2 || !graph.loops.is_empty() || graph.margins != Margins::default() {
        return None;
    }
    let is_large = |&tensor: &usize| graph.is_intermediate(tensor) && graph.bytes(tensor) > SMALL_BYTES;
    let mut large: Vec<_> = (0..graph.tensors.len()).filter(is_large).collect();
    // Reading the caches' sizes takes longer than a small call.
    let budgets = large.first().and_then(|_| backend.chunk_bytes())?;
    large.retain(|&tensor| graph.bytes(tensor) / 2 > budgets[0]);
    sort_by_key(&mut large, |&tensor| u128::MAX - graph.bytes(tensor) as u128);
    // Cutting a node takes about as long again as its estimate.
    let mut affordable = (SEARCH_SHARE * seconds(graph) / (2.0 * ESTIMATE_SECONDS * graph.nodes.len() as f64)) as usize;
    let (mut least, mut chosen) = (None, None::<Graph>);
    for tensor in large {
        if affordable == 0 {
            break;
        }
        let current = chosen.as_ref().unwrap_or(graph);
        let Some(region) = Region::around(current, tensor) else { continue };
        let tracks = tracks(current, &region, tensor);
        affordable -= 1;
        let mut best = None;
        for (inner, extent, outer) in
            candidates(current, tensor, &tracks, budgets, threads).into_iter().take(affordable)
        {
            affordable -= 1;
            let Some(mut chunked) = region.cut(inner, extent, outer) else { continue };
            for position in 0..chunked.nodes.len() {
                if chunked.nodes[position].seconds == 0.0 {
                    estimate(&mut chunked, position, backend);
                }
            }
            let found = cost(&chunked, threads);
            if found < *least.get_or_insert_with(|| cost(graph, threads)) {
                (least, best) = (Some(found), Some(chunked));
            }
        }
        chosen = best.or(chosen);
    }
    chosen.iter_mut().for_each(|chunked| arrange(chunked, backend));
    chosen
}

/// The graph with a loop around every intermediate that can have one, whatever that costs.
pub(super) fn force(graph: &Graph, backend: &impl Backend) -> Option<Graph> {
    let cut = |current: &Graph, tensor: usize| {
        let region = Region::around(current, tensor)?;
        let tracks: Vec<_> = current.tensors[tensor].labels().map(|label| region.track(label)).collect();
        // Which axes are cut varies from tensor to tensor.
        let (inner, outer) = (tracks.get(tensor % tracks.len().max(1))?, &tracks[tensor / 2 % tracks.len()]);
        let outer = (outer.label != inner.label && outer.summed_bytes == 0).then_some(outer);
        region.cut(inner, current.extents[inner.label].div_ceil(2), outer)
    };
    let seeds = (0..graph.tensors.len()).filter(|&tensor| graph.is_intermediate(tensor));
    let mut chunked = seeds.fold(None, |chosen, tensor| cut(chosen.as_ref().unwrap_or(graph), tensor).or(chosen))?;
    arrange(&mut chunked, backend);
    Some(chunked)
}

/// The tracks of an intermediate's most promising axes: those that no node sums, and then the longest.
fn tracks(graph: &Graph, region: &Region<'_>, tensor: usize) -> Vec<Track> {
    let mut labels: Labels = graph.tensors[tensor].labels().collect();
    labels.sort_by_key(|&label| Reverse((graph.extents[label], label)));
    let mut tracks: Vec<_> = labels.into_iter().take(4 * AXES).map(|label| region.track(label)).collect();
    let bytes = graph.bytes(tensor);
    tracks.retain(|it| bytes / 2 > it.summed_bytes.saturating_mul(PART_RATIO));
    // Cutting a sum whose terms each exceed the caches is slicing, which only a memory limit asks for.
    tracks.retain(|it| it.summed_bytes == 0 || bytes <= LARGE_BYTES.saturating_mul(graph.extents[it.label]));
    sort_by_key(&mut tracks, |it| (it.summed_bytes > 0).into());
    tracks.truncate(AXES);
    if let Some(far) = tracks.first().and_then(|first| region.far_track(first)) {
        tracks.insert(0, far);
    }
    tracks
}

/// The cuts worth trying: a track, a chunk's extent along it, and perhaps another track to take an index at a time.
fn candidates<'a>(
    graph: &Graph,
    tensor: usize,
    tracks: &'a [Track],
    budgets: [usize; 2],
    threads: usize,
) -> Vec<(&'a Track, usize, Option<&'a Track>)> {
    let (bytes, extent) = (graph.bytes(tensor), |label: Label| graph.extents[label]);
    let mut all = Vec::new();
    for inner in tracks {
        let others = tracks.iter().filter(|it| it.label != inner.label && it.summed_bytes == 0);
        let is_narrow = bytes / extent(inner.label) > budgets[1] / WIDE;
        for outer in others.filter(|_| is_narrow).map(Some).chain([None]) {
            let repeats = outer.map_or(1, |it| extent(it.label));
            let (bytes, part) = (bytes / repeats, inner.summed_bytes / repeats);
            // Chunks that are beyond the caches anyway only save memory, and save most if they balance the parts.
            let balanced = ((bytes as f64 * part as f64).sqrt() / 2.0) as usize;
            let least = (PART_RATIO * part).min(balanced.max(4 * LARGE_BYTES));
            // Where a chunk of the larger budget is only a few indices, the last cache level serves better.
            let widest = (bytes / extent(inner.label) > budgets[1] / 64).then_some(LARGE_BYTES - 1);
            for budget in budgets.into_iter().chain(widest).map(|it| it.max(least)).filter(|&it| bytes / 2 > it) {
                let threads = if repeats > 1 { 1 } else { threads };
                all.push((inner, chunk_extent(extent(inner.label), bytes.div_ceil(budget), threads), outer));
            }
        }
    }
    all.dedup_by_key(|&mut (inner, extent, outer)| (std::ptr::from_ref(inner), extent, outer.map(std::ptr::from_ref)));
    all
}

/// The extent of about `count` chunks: a whole number of vectors if it is large enough for that.
fn chunk_extent(whole: usize, count: usize, threads: usize) -> usize {
    let extent = whole.div_ceil(count.next_multiple_of(threads));
    match [16, 8, 4].into_iter().find(|&lanes| 4 * extent >= 3 * lanes && lanes < whole) {
        Some(lanes) => (extent - extent % lanes).max(lanes),
        None => extent,
    }
}

/// The nodes' estimates, with what those leave out: traffic to main memory, and threads that wait for a last chunk.
pub(super) fn cost(graph: &Graph, threads: usize) -> f64 {
    let of_node = |(node, runs): (&Node, f64)| {
        let spilled = match (graph.bytes(graph.owner(node.out)), &graph.tensors[node.out].home) {
            (..LARGE_BYTES, _) | (_, Home::Given { .. }) => 0.0,
            (bytes, _) => graph.bytes(node.out) as f64 * SPILL_SECONDS * if bytes < HUGE_BYTES { 1.0 } else { 10.0 },
        };
        // An estimate takes small tensors to be in cache, but each chunk of a large one comes from memory.
        let moving = node.tensors().filter(|&tensor| !graph.tensors[tensor].moves.is_empty());
        let fetched: f64 = moving.map(|tensor| fetch_seconds(graph, tensor)).sum();
        let rounds = if runs > 1.0 { (runs / threads as f64).ceil() * threads as f64 } else { 1.0 };
        rounds * (node.seconds + fetched) + runs * spilled
    };
    runs(graph).map(of_node).sum()
}

/// The time to fetch one chunk of a tensor, which is longer for each byte if its contiguous runs are short.
fn fetch_seconds(graph: &Graph, tensor: usize) -> f64 {
    let mut run = 1;
    for &(label, stride) in &graph.tensors[tensor].strides {
        if stride.unsigned_abs() == run {
            run *= graph.extents[label];
        }
    }
    let run_bytes = (run * graph.tensors[tensor].storage.scalar.size()) as f64;
    graph.bytes(tensor) as f64 * (FETCH_SECONDS[0] + FETCH_SECONDS[1] / run_bytes)
}
