//! Counting each kind of work in a whole schedule.

use einfold_ir::{A, Axes, B, OUT, Role, Step};
use smallvec::SmallVec;

use super::footprint::{Footprint, crowding};
use super::memory::{Access, Flow, Flows, NEAREST, caches, lost, ramp};
use super::registers::{Arithmetic, Moves, whole};
use super::work::{Kind, Tally, Work};
use crate::kernels::isa::Isa;
use crate::kernels::nest::enclose;
use crate::kernels::transfer::{FROM, Method, TO};
use crate::schedule::blocking::Blocking;
use crate::schedule::packing::{Move, Packing, Part};
use crate::schedule::schedule;
use crate::schedule::strategy::{Form, Strategy};
use crate::schedule::tiling::End;
use crate::simd::{LINE, PIECE};

/// The hardware prefetcher follows a tile's reads from the second-level cache only in runs of so many bytes.
pub(super) const LONG_RUN: f64 = 512.0;

/// The pages at which the first-level TLB begins to miss, and always does.
pub(super) const TLB_PAGES: [f64; 2] = [32.0, 128.0];

/// The pressure on cache sets at which a transfer begins to lose lines before it has used them, and loses all.
pub(super) const CROWDED_MOVE: [f64; 2] = [2.0, 32.0];

/// The room that a transpose's columns take in a cache, from which on it loses their lines before it has used them.
pub(super) const CROWDED_COPY: f64 = 4.0 * NEAREST;

/// A line of a partial sum is written, fetched by another core, added and written again.
const TRIPS_PER_PART: f64 = 4.0;

impl Work {
    /// For a strategy that applies to the step.
    pub fn of(step: &Step, strategy: &Strategy, isa: Isa) -> Self {
        Self::count(&schedule(step, strategy, isa, None).expect("there is no order to keep"))
    }

    pub(crate) fn count(packing: &Packing) -> Self {
        let (blocking, geometry) = (&packing.blocking, &packing.blocking.geometry);
        let extents: SmallVec<[usize; 8]> = geometry.dims.iter().map(|dim| dim.block).collect();
        let part = &packing.parts(&extents).next().expect("a block has a part");
        // Blocks at an edge count by their size.
        let blocks: f64 = geometry.dims.iter().map(|dim| dim.extent as f64 / dim.block as f64).product();
        let (units, threads) = (blocking.units(), blocking.threads);
        let visits = [A, B, OUT].map(|tensor| blocking.visits(tensor));

        let mut work = Self([0.0; _]);
        work.add(Kind::Block, blocking.output_blocks() as f64 * blocking.count(Role::Depth) as f64);
        match geometry.form {
            Form::Copy => work.moves(blocking, part, Move::COPY, OUT, blocks),
            _ => work.tiles(blocking, part, blocks),
        }
        for tensor in (0..3).filter(|&tensor| blocking.packed[tensor]) {
            let moves = if blocking.is_prepacked(tensor) { blocking.distinct_blocks(tensor) } else { visits[tensor] };
            work.moves(blocking, part, Move::of(tensor), tensor, moves);
        }
        let share =
            (units.div_ceil(threads) as f64).max(blocking.unevenness(blocking.span)).min(units as f64) / units as f64;
        work.0.iter_mut().for_each(|count| *count *= share);
        flows(blocking, visits, share, work.cost(&Self::GUESSES)).count(&mut work);
        if blocking.parts > 1 {
            let rounds = f64::from(blocking.parts.next_power_of_two().ilog2());
            work.add(Kind::Overflowed, TRIPS_PER_PART * (rounds + 1.0) * geometry.bytes[OUT] / LINE as f64);
        }
        work.add(Kind::Team, f64::from(threads > 1) * (1.0 + f64::from(blocking.prepacked != [false; 2])));
        work
    }

    fn tiles(&mut self, blocking: &Blocking, part: &Part<'_>, blocks: f64) {
        let (geometry, lanes) = (&blocking.geometry, blocking.lane_length());
        let vectors = whole(lanes, geometry.routines.lanes);
        let members = |role| {
            if role == geometry.lane_role() { blocking.size(role) / lanes * vectors } else { blocking.size(role) }
        };
        let mut depth = Axes::new();
        part.each_seen(Role::Depth, |it| enclose(&mut depth, it));
        let inner = if geometry.form == Form::Dot && vectors > 1 {
            vectors
        } else {
            depth.iter().map(|it| it.extent).max().unwrap_or(1)
        };
        let [height, width] = geometry.tile;
        let arithmetic = Arithmetic {
            routines: geometry.routines,
            form: geometry.form,
            steps: members(Role::Depth) as f64,
            loops: (members(Role::Depth) / inner) as f64,
            interleaved: blocking.interleaved,
            partial: if geometry.end(lanes, width) == End::Masked { 1.0 / vectors as f64 } else { 0.0 },
        };
        let ([rows, columns], repeats) =
            (geometry.members(|dim| dim.block, width), blocks * members(Role::Batch) as f64);
        geometry.tiles([rows, columns], width, blocking.interleaved, |mut tiles| {
            tiles.count *= repeats;
            arithmetic.tiles(self, &tiles);
        });
        if geometry.bytes.iter().sum::<f64>() > NEAREST {
            self.misses(blocking, part, blocks, [rows.total.div_ceil(height), columns.total.div_ceil(width)]);
        }
    }

    /// The lines that the microkernel misses in the caches, beyond those that a dense block would miss once. A strip of
    /// `a` is read for each of the `panels`, and one batch's part of `b` for each of the `strips`.
    fn misses(&mut self, blocking: &Blocking, part: &Part<'_>, blocks: f64, [strips, panels]: [usize; 2]) {
        let geometry = &blocking.geometry;
        let own = caches(geometry.bytes.iter().sum()).own as f64;
        let panels = if geometry.form == Form::Elementwise { 1 } else { panels };
        for (tensor, reads) in [(A, panels as f64), (B, strips as f64), (OUT, 1.0)] {
            let size = if blocking.packed[tensor] { geometry.routines.size } else { geometry.stored[tensor].size() };
            let footprint = |most: [usize; 4]| Footprint::of(part.seen_by(tensor, most), size);
            let ([height, width], all, lanes) = (geometry.tile, usize::MAX, geometry.routines.lanes);
            let batch = if geometry.form == Form::Batch { lanes } else { 1 };
            let columns = width * if geometry.lane_role() == Role::Column { lanes } else { 1 };
            // What has to stay in cache from one read to the next, what one tile reads, and the whole block.
            let held = footprint([batch, if tensor == B { all } else { height }, all, all]);
            let (tile, block) = (footprint([batch, height, columns, all]), footprint([all; 4]));
            let bytes = blocks * block.bytes;

            // Lines that hold other strips' or batches' elements too are read again for those.
            let lines = bytes * held.lines / held.bytes;
            let (shared, again) = ((lines - bytes * block.lines / block.bytes).max(0.0), lines * (reads - 1.0));
            let in_short_runs = tile.run < LONG_RUN && tile.bytes > tile.run;
            self.add(Kind::Missed, shared * lost(block.room, NEAREST));
            self.add(if in_short_runs { Kind::Crowded } else { Kind::Reread }, again * lost(held.room, NEAREST));
            self.add(Kind::Overflowed, shared * lost(block.room, own) + again * lost(held.room, own));
            self.add(Kind::Page, bytes * reads * tile.pages / tile.bytes * ramp(held.pages, TLB_PAGES));
        }
    }

    /// So many moves of a tensor's block.
    fn moves(&mut self, blocking: &Blocking, part: &Part<'_>, it: Move, tensor: usize, blocks: f64) {
        let (routines, bytes) = (blocking.geometry.routines, blocks * blocking.bytes(tensor) as f64);
        let mut region = part.region(it);
        region.peel(routines);
        let (route, converts) = (region.overwriting_route(routines), region.scalars[FROM] != region.scalars[TO]);
        let (elements, lengths) = (bytes / routines.size as f64, [FROM, TO].map(|side| route.length(side)));
        Moves { method: route.method, blocks, elements, lengths, converts }.count(self, routines);
        if blocking.geometry.bytes[tensor] > NEAREST && !region.streams {
            let far = region.loops.iter().map(|it| (it.strides[region.far].unsigned_abs(), it.extent as f64));
            let far = Footprint::of(far.collect(), region.scalars[region.far].size());
            let lines = bytes * far.lines / far.bytes;
            let crowded = ramp(far.room / far.lines / LINE as f64, CROWDED_MOVE);
            self.add(Kind::Scattered, (lines - bytes / LINE as f64).max(0.0) + lines * crowded);
        }
        if matches!(route.method, Method::Transpose | Method::Interleave)
            && region.far == TO
            && !blocking.packed[B]
            && !blocking.packed[OUT]
            && !region.streams
        {
            // A copy reads one piece of each column of the source at a time, and finds the others' lines gone.
            let stride = region
                .loops
                .iter()
                .find(|it| it.strides[TO] == routines.size as isize)
                .map_or(0, |it| it.strides[FROM]);
            let room = (lengths[TO] * LINE) as f64 * crowding(stride.unsigned_abs(), 0.0);
            self.add(Kind::Scattered, bytes / PIECE as f64 * lost(room, CROWDED_COPY));
        }
        if blocking.bytes(tensor) > blocking.blocks.near_bytes / 2 {
            let staged = region.streams && route.method != Method::Runs;
            self.add(Kind::Spilled, bytes / LINE as f64 * if staged { 2.0 } else { 1.0 });
        }
    }
}

fn flows(blocking: &Blocking, visits: [f64; 3], share: f64, busy: f64) -> Flows {
    let (geometry, mut held) = (&blocking.geometry, 0.0);
    let tensors = [A, B, OUT].map(|tensor| {
        let access = match tensor {
            OUT if blocking.streams => Access::Streamed,
            _ if blocking.is_prepacked(tensor) => Access::InPlace,
            _ if blocking.fetches_ahead(tensor) => Access::Prefetched,
            _ if blocking.packed[tensor] || geometry.form == Form::Copy => Access::Moved,
            _ => Access::InPlace,
        };
        let block = blocking.bytes(tensor) as f64;
        held += if access == Access::Prefetched { 2.0 * block } else { block };
        let brought = visits[tensor] * block * geometry.stored[tensor].size() as f64 / geometry.routines.size as f64;
        let bytes = geometry.bytes[tensor];
        match blocking.is_prepacked(tensor) {
            // Packing reads it once more, and writes it.
            true => Flow { bytes, brought: brought + 2.0 * bytes, run: block, access },
            false => Flow { bytes, brought, run: blocking.run_bytes(tensor) as f64, access },
        }
    });
    Flows { tensors, held, threads: blocking.threads as f64, share, busy }
}
