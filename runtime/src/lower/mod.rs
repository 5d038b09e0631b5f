//! Path → Program: for given element types and strides, the kernels, the intermediates' layouts and one workspace.

mod arrange;
mod chooser;
mod chunks;
mod emit;
mod forks;
mod graph;
mod kernels;
mod layout;
mod program;
mod workspace;

use einfold_cpu::Scalar;
use einfold_planner::{Network, Path};

use crate::{Error, Tuning};
use chooser::Chooser;
use emit::{Room, emit};
use graph::Graph;
pub(crate) use graph::slice_order;
pub(crate) use kernels::Kernel;
pub(crate) use layout::{Layout, Storage};
pub(crate) use program::{Address, Chunks, Move, Op, Program, Purpose, Slices, Stage, Sum};

/// What a program is made for, beside its network and path.
pub(crate) struct Target<'a> {
    pub(crate) compute: Scalar,
    pub(crate) operands: &'a [Layout],
    pub(crate) output: &'a Layout,
    /// Whether `alpha` or `beta` has an imaginary part.
    pub(crate) complex_factors: bool,
    /// Whether the exponent is carried apart.
    pub(crate) scaled: bool,
    /// The most bytes of the result and the workspace together.
    pub(crate) limit: Option<usize>,
    pub(crate) tuning: &'a Tuning,
    /// Asked only if the work is worth sharing, because asking rayon starts its pool.
    pub(crate) threads: &'a dyn Fn() -> usize,
    /// The GPU's kernels, if it is not for the CPU.
    #[cfg(feature = "cuda")]
    pub(crate) gpu: Option<&'a std::sync::Arc<crate::cuda::Libraries>>,
}

impl Target<'_> {
    fn is_for_cpu(&self) -> bool {
        #[cfg(feature = "cuda")]
        return self.gpu.is_none();
        #[cfg(not(feature = "cuda"))]
        true
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Operand(usize),
    Output,
    /// A buffer of the workspace.
    Shared(usize),
    /// One of the stages that have seats, and a buffer in each of these.
    Seat(usize, usize),
    /// A single zero, which also stands for the `a` that a sum lacks.
    Zero,
}

/// The fastest program that keeps to the target's limit.
pub(crate) fn lower(network: &Network, path: &Path, target: &Target<'_>) -> Result<Program, Error> {
    if network.output_shape().contains(&0) {
        return Ok(emit::nothing(network));
    }
    let mut chooser = Chooser::new(target);
    let mut graph = Graph::new(network, path, target)?;
    let cycles = arrange::arrange(&mut graph, &mut chooser) * graph.slices() as f64;
    let asked = (target.is_for_cpu() && cycles >= 2.0 * chooser.cycles_per_thread()).then(target.threads);
    let threads = asked.unwrap_or(1);
    // A GPU needs whole steps to be filled.
    let chunked = target.is_for_cpu().then(|| chunks::choose(&graph, &mut chooser, cycles, threads)).flatten();

    let (limit, result) = (target.limit.unwrap_or(usize::MAX), target.output.storage.scalar);
    // The other half of what is spare is for gaps, and for what lowering itself holds.
    let spare = target.limit.map_or(usize::MAX, |limit| {
        let least = emit(network, &graph, None, Room::LEAST, &mut chooser);
        limit.saturating_sub(least.peak_bytes(result)).saturating_sub(least.held_bytes()) / 2
    });
    let room = Room { threads, loops: true, forks: true, scratch: usize::MAX, tables: spare / 2 };
    let rooms = [
        room,
        Room { scratch: spare / 4 / threads, ..room },
        Room { loops: false, scratch: spare / threads, ..room },
        Room { loops: false, forks: false, scratch: spare, ..room },
        Room { scratch: spare / 4, tables: spare / 4, ..Room::LEAST },
        Room::LEAST,
    ];
    let mut needed = 0;
    for room in rooms {
        let program = match chunked.as_ref().filter(|_| room.loops) {
            Some((chunk, chunking)) => emit(network, chunk, Some(*chunking), room, &mut chooser),
            None => emit(network, &graph, None, room, &mut chooser),
        };
        needed = program.peak_bytes(result);
        // Building a plan has left room for the last one's tables.
        let own = if room == Room::LEAST { 0 } else { program.held_bytes() };
        if needed.saturating_add(own) <= limit {
            return Ok(Program { threads: asked, ..program });
        }
    }
    Err(Error::MemoryLimit { limit, needed })
}

/// The program that [`lower`] falls back on last, but for its layouts. It is much quicker to find than that.
pub(crate) fn least(network: &Network, path: &Path, target: &Target<'_>) -> Result<Program, Error> {
    if network.output_shape().contains(&0) {
        return Ok(emit::nothing(network));
    }
    Ok(emit(network, &Graph::new(network, path, target)?, None, Room::LEAST, &mut Chooser::new(target)))
}
