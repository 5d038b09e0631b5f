//! From a graph to a program: the intermediates' layouts, chunks, threads, kernels and one workspace.
//!
//! Every choice depends only on the graph and the backend, never on the clock, so the same call gives the same bits.
//! A search is made only where its estimated cost is a small share of the work that it would speed up.

mod arrange;
mod chunks;
mod cut;
mod dependencies;
mod emit;
mod forks;
mod fuse;
mod places;
mod symmetric;
mod transpose;
mod workspace;

use einfold_ir::{Backend, Graph, Node, Over, Program};

use crate::Error;
pub(crate) use arrange::arrange;
use emit::{Room, emit, emit_like};

/// About what it takes to build one node's step and estimate it, measured on steps of four to six axes.
const ESTIMATE_SECONDS: f64 = 2e-6;

/// The share of a call's estimated time that each of the searches, for layouts and for chunks, may take. It is about
/// what they gain, so a single call loses nothing by them.
const SEARCH_SHARE: f64 = 0.15;

/// The fastest program that keeps to the graph's memory limit.
pub(crate) fn lower<B: Backend>(mut graph: Graph, backend: &B) -> Result<Program<B::Kernel>, Error> {
    // A plan fits a limit by the buffers of its separate steps, and a joined step needs others.
    if graph.memory_limit.is_none() {
        fuse::fuse(&mut graph);
        transpose::copy_points(&mut graph, backend);
    }
    arrange(&mut graph, backend);
    let asked = (seconds(&graph) >= 2.0 * backend.seconds_per_thread()).then(|| backend.threads());
    let threads = asked.unwrap_or(1);
    let chunked =
        if graph.forces_chunks { chunks::force(&graph, backend) } else { rewritten(&graph, backend, threads) };
    let emit_in = |room: Room| {
        let graph = chunked.as_ref().filter(|_| room.loops).unwrap_or(&graph);
        Program { threads: asked, ..emit(graph, room, backend) }
    };
    let ample = Room { threads, loops: true, forks: true, scratch_bytes: usize::MAX };
    let Some(limit) = graph.memory_limit else {
        let first = chunked.as_ref().unwrap_or(&graph);
        let rearranged = backend.is_refining().then(|| arrange::thoroughly(first, backend)).flatten();
        let program = rearranged.and_then(|graph| emit_like(&graph, first, ample, backend));
        return Ok(program.map_or_else(|| emit_in(ample), |program| Program { threads: asked, ..program }));
    };

    // Only one program is held at a time, since each counts against the limit.
    let fitting = |room| Some(emit_in(room)).filter(|it| it.peak_bytes().saturating_add(it.held_bytes()) <= limit);
    let needs = |room| {
        let program = emit_in(Room { scratch_bytes: 0, ..room });
        program.peak_bytes().saturating_add(program.held_bytes())
    };
    let without_loops = Room { loops: false, ..ample };
    for room in [ample, without_loops, Room { forks: false, ..without_loops }] {
        if let Some(program) = fitting(room) {
            return Ok(program);
        }
        let spare = limit.saturating_sub(needs(room));
        // Each worker has scratch memory of its own, and gaps between buffers take some of what is spare.
        let shares = if room.loops || room.forks { [threads, 2 * threads, 4 * threads] } else { [1, 2, 8] };
        let bounds = shares.map(|share| spare / share).into_iter().filter(|&bytes| bytes > 0);
        if let Some(program) = bounds.map(|scratch_bytes| Room { scratch_bytes, ..room }).find_map(fitting) {
            return Ok(program);
        }
    }
    // A plan is built to leave room for this program's own memory.
    match emit_in(Room::LEAST) {
        program if program.peak_bytes() <= limit => Ok(program),
        program => Err(Error::MemoryLimit { limit, needed: program.peak_bytes() }),
    }
}

/// The graph with chunks and with symmetric products as triangles, if either should be faster. Both take memory of their own.
fn rewritten(graph: &Graph, backend: &impl Backend, threads: usize) -> Option<Graph> {
    let chunked = chunks::choose(graph, backend, threads);
    // A product in a loop of chunks cannot be halved, so it may be better without the loop.
    let Some(halved) = symmetric::halve(graph, backend) else { return chunked };
    let chunked = chunked.map(|it| symmetric::halve(&it, backend).unwrap_or(it));
    chunked.filter(|it| chunks::cost(it, threads) < chunks::cost(&halved, threads)).or(Some(halved))
}

/// The program that [`lower`] falls back on last, apart from the intermediates' layouts, which change no size.
pub(crate) fn least<B: Backend>(graph: &Graph, backend: &B) -> Program<B::Kernel> {
    emit(graph, Room::LEAST, backend)
}

/// How often each node runs in a call. A shorter last chunk counts as a fraction.
fn runs(graph: &Graph) -> impl Iterator<Item = (&Node, f64)> {
    let mut loops = graph.loops.iter().peekable();
    graph.nodes.iter().enumerate().map(move |(position, node)| {
        while loops.next_if(|it| it.nodes.end <= position).is_some() {}
        let runs = match loops.peek().filter(|it| it.nodes.contains(&position)).map(|it| it.over) {
            None => 1.0,
            Some(Over::Chunks { whole, chunk, repeats }) => {
                repeats as f64 * graph.extents[whole] as f64 / graph.extents[chunk] as f64
            }
            Some(Over::Slices { blocks, terms }) => blocks as f64 * terms as f64,
            Some(Over::SlicesInOrder { slices, parts }) => slices as f64 * parts as f64,
        };
        (node, runs)
    })
}

/// The estimate of a whole call on one thread.
fn seconds(graph: &Graph) -> f64 {
    runs(graph).map(|(node, runs)| node.seconds * runs).sum()
}

/// Renews one node's estimate, and returns it.
fn estimate(graph: &mut Graph, position: usize, backend: &impl Backend) -> f64 {
    let node = &graph.nodes[position];
    graph.nodes[position].seconds = match graph.elementwise(node) {
        Some(step) => backend.estimate_elementwise(&step),
        None => backend.estimate(&graph.step(node)),
    };
    graph.nodes[position].seconds
}
