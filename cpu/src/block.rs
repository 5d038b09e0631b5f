//! Everything that runs for one block, worked out beforehand: its moves and its passes of tiles.

use crate::ahead::{Ahead, Lines};
use crate::geometry::{Geometry, Role, even_split};
use crate::mover::Mover;
use crate::packing::{Move, Packing, Part, seen};
use crate::step::{A, B, OUT};
use crate::table::{Loop, add, merge, table};
use crate::tile::{self, Depth, Offsets, Pass, Shape};
use crate::{Form, Update};

pub(crate) struct Block {
    /// For `a` and `b`.
    pub(crate) pack: [Mover; 2],
    pub(crate) unpack: Mover,
    pub(crate) merge: Mover,
    copy: Mover,
    passes: Vec<Pass>,
    /// The work of [`compute`](Self::compute), for [`Ahead`].
    pub(crate) work: usize,
    /// For each tensor that is worth fetching ahead.
    pub(crate) lines: [Option<Lines>; 3],
}

impl Block {
    /// The block that takes so much of each axis.
    pub(crate) fn new(packing: &Packing<'_>, extents: &[usize]) -> Self {
        let blocking = packing.blocking;
        let parts = packing.parts(extents);
        let mover = |needed: bool, it: Move| {
            Mover::new(parts.iter().filter(|_| needed).map(|part| part.load(it, blocking)), &blocking.geometry.routines)
        };
        let copies = blocking.geometry.form == Form::Copy;
        let copy = mover(copies, Move::COPY);
        let (passes, work) = if copies { (Vec::new(), copy.work) } else { passes(packing, &parts) };
        let lines = |tensor: usize| {
            let dims = blocking.geometry.dims.iter().zip(extents);
            let loops = dims.map(|(dim, &extent)| Loop { extent, strides: [dim.strides[tensor]] });
            blocking.fetches_ahead(tensor).then(|| Lines::new(loops.collect(), blocking.geometry.stored[tensor].size()))
        };
        Self {
            pack: [A, B].map(|operand| mover(blocking.packed[operand], Move::pack(operand))),
            unpack: mover(blocking.packed[OUT], Move::UNPACK),
            merge: mover(blocking.packed[OUT] && blocking.count(Role::Depth) > 1, Move::MERGE),
            copy,
            passes,
            work,
            lines: [A, B, OUT].map(lines),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let movers = self.pack.iter().chain([&self.unpack, &self.merge, &self.copy]).map(Mover::bytes);
        let lines = self.lines.iter().flatten().map(Lines::bytes);
        size_of::<Self>() + movers.chain(lines).chain(self.passes.iter().map(Pass::bytes)).sum::<usize>()
    }

    pub(crate) fn only_pass(&self) -> Option<&Pass> {
        self.passes.first().filter(|_| self.passes.len() == 1)
    }

    /// Into how many interleaved sums each pass parts its depth.
    pub(crate) fn ways(&self) -> impl Iterator<Item = usize> {
        self.passes.iter().map(|pass| pass.depth.ways)
    }

    /// The spare buffer that its moves need.
    pub(crate) fn spare_bytes(&self) -> usize {
        self.pack.iter().chain([&self.unpack, &self.copy]).map(|mover| mover.spare_bytes).max().unwrap_or(0)
    }

    /// # Safety
    /// The pointers are the block's first elements as a tile sees them, `update` is valid, and `spare` has
    /// [`spare_bytes`](Self::spare_bytes).
    #[inline]
    pub(crate) unsafe fn compute(
        &self,
        a: *const u8,
        b: *const u8,
        out: *mut u8,
        update: &Update,
        spare: *mut u8,
        mut ahead: Option<&mut Ahead<'_>>,
    ) {
        // SAFETY: passed on to the caller; an entry exists only for an instruction set that the processor has.
        unsafe {
            self.copy.run(b, out, update, spare, ahead.as_deref_mut());
            self.passes.iter().for_each(|pass| (pass.entry)(pass, a, b, out, update, ahead.as_deref_mut()));
        }
    }
}

/// Offsets that go through the same tile: so many at a time, with so many lanes in the last.
struct Group {
    at_once: usize,
    lanes: usize,
    offsets: Vec<Offsets>,
}

/// One pass for each combination of a group of batches, of rows and of columns; and their work.
fn passes(packing: &Packing<'_>, parts: &[Part]) -> (Vec<Pass>, usize) {
    /// A tile this deep runs for longer than a fetch from memory takes.
    const PREFETCH_DEPTH: usize = 8;
    let blocking = packing.blocking;
    let geometry = &blocking.geometry;
    let (width, size) = (geometry.routines.lanes, geometry.routines.size);
    let groups = |role: Role, most: usize| {
        if role == geometry.lane_role() {
            vector_groups(parts, role, most, geometry)
        } else {
            even_groups(&parts[0], role, most, width)
        }
    };
    let (batches, columns) = (groups(Role::Batch, 1), groups(Role::Column, geometry.tile[1]));
    let fold = geometry.form == Form::Dot;
    let depth = if fold { depth_along_lanes(&parts[0], width) } else { depth_across_lanes(&parts[0]) };
    // It goes by a whole block, so that those at an edge of the depth do the same.
    let interleaves = blocking.size(Role::Depth) >= tile::INTERLEAVED_STEPS * if fold { width } else { 1 };
    let far_output = !blocking.packed[OUT] && geometry.bytes(OUT) > blocking.blocks.middle_bytes as f64;

    let (mut passes, mut all_work) = (Vec::new(), 0);
    for batches in &batches {
        for columns in &columns {
            let (mut depth, mut lanes) = (depth.clone(), batches.lanes.min(columns.lanes));
            if fold {
                lanes = parts[0].lane_length() % width;
            } else if lanes < width || geometry.routines.budget.free_masks {
                (depth.whole, depth.partial) = (0, depth.whole);
            }
            let partial = depth.partial > 0;
            let most_rows = geometry.most_rows(columns.at_once, partial).expect("the widest tile was chosen to fit");
            for rows in groups(Role::Row, most_rows) {
                let shape = Shape { read: geometry.read(), rows: rows.at_once, columns: columns.at_once, partial };
                let steps = depth.runs.len() * (depth.whole + depth.partial);
                let sums = (shape.rows * shape.columns) << usize::from(geometry.routines.budget.complex);
                let work = steps * (sums + 2) + 2 * sums + 8;
                all_work += work
                    * batches.offsets.len()
                    * (rows.offsets.len() / shape.rows)
                    * (columns.offsets.len() / shape.columns);
                passes.push(Pass {
                    entry: (geometry.routines.tile)(shape),
                    batches: batches.offsets.clone(),
                    rows: rows.offsets,
                    columns: columns.offsets.clone(),
                    depth: Depth { ways: if interleaves { tile::ways(sums) } else { 1 }, ..depth.clone() },
                    partial_bytes: lanes * size,
                    fold,
                    ones: geometry.unary,
                    conjugated: geometry.conjugated,
                    prefetch: far_output && blocking.size(Role::Depth) >= PREFETCH_DEPTH,
                    work,
                });
            }
        }
    }
    (passes, all_work)
}

/// A role that is not under the lanes, in tiles of nearly equal size.
fn even_groups(part: &Part, role: Role, most: usize, lanes: usize) -> Vec<Group> {
    let mut rest = table([0; 3], part.seen(role));
    let sizes = even_split(rest.len(), most).into_iter().filter(|&(_, tiles)| tiles > 0);
    sizes.map(|(at_once, tiles)| Group { at_once, lanes, offsets: rest.drain(..at_once * tiles).collect() }).collect()
}

/// The role that is under the lanes, as vectors. A tile ends when it is full, or at a partial vector.
fn vector_groups(parts: &[Part], role: Role, most: usize, geometry: &Geometry) -> Vec<Group> {
    let width = geometry.routines.lanes;
    let mut groups: Vec<Group> = Vec::new();
    let mut close = |tile: &mut Vec<Offsets>, lanes: usize| match groups
        .iter_mut()
        .find(|group| (group.at_once, group.lanes) == (tile.len(), lanes))
    {
        Some(group) => group.offsets.append(tile),
        None => groups.push(Group { at_once: tile.len(), lanes, offsets: std::mem::take(tile) }),
    };
    let mut tile = Vec::new();
    // The loop over panels is the first of its role, and the only one in which the parts differ.
    let panel_loops = usize::from(!parts[0].lanes.is_empty());
    for outer in table([0; 3], parts[0].seen(role).skip(panel_loops)) {
        for part in parts {
            let (length, lane) = (part.lane_length(), first_lane(part));
            for panel in table(add(outer, seen(part.start)), part.seen(role).take(panel_loops)) {
                let overlaps = most > 1 && geometry.overlaps(length);
                for first in (0..length).step_by(width) {
                    // A tile reads all old values before it writes any, so two vectors that overlap must share one.
                    if overlaps && tile.len() + 1 == most && length.div_ceil(width) == first / width + 2 {
                        close(&mut tile, width);
                    }
                    let first = if overlaps { first.min(length - width) } else { first };
                    tile.push(add(panel, lane.at(first)));
                    if tile.len() == most || first + width > length {
                        close(&mut tile, width.min(length - first));
                    }
                }
            }
        }
    }
    if !tile.is_empty() {
        close(&mut tile, width);
    }
    groups
}

/// The loop from one lane to the next.
fn first_lane(part: &Part) -> Loop<3> {
    Loop { extent: part.lane_length(), strides: part.lanes.first().map_or([0; 3], |it| seen(it.strides)) }
}

fn depth_along_lanes(part: &Part, width: usize) -> Depth {
    let lane = first_lane(part);
    Depth {
        runs: table([0; 3], part.seen(Role::Depth)),
        step: lane.at(width),
        whole: lane.extent / width,
        partial: usize::from(!lane.extent.is_multiple_of(width)),
        ways: 1,
    }
}

fn depth_across_lanes(part: &Part) -> Depth {
    /// A run of this many steps hides the cost of starting it.
    const LONG: usize = 16;
    let mut loops: Vec<_> = part.seen(Role::Depth).collect();
    merge(&mut loops);
    let inner = (0..loops.len()).min_by_key(|&index| LONG.saturating_sub(loops[index].extent));
    let inner = inner.map_or(Loop { extent: 1, strides: [0; 3] }, |index| loops.remove(index));
    Depth { runs: table([0; 3], loops), step: inner.strides, whole: inner.extent, partial: 0, ways: 1 }
}
