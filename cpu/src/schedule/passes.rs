//! Turning a block into calls of the microkernel: one *pass* for each shape of tile in it.

use einfold_ir::{A, Axes, Axis, B, OUT, Role};

use super::blocking::Blocking;
use super::packing::Part;
use super::strategy::Form;
use super::tiling::{End, Members};
use crate::kernels::microkernel::{Depth, Pass};
use crate::kernels::nest::{Nest, Odometer, add, enclose, subtract};
use crate::kernels::shapes::{MAX_COLUMNS, MAX_ROWS, Shape};

/// A tile this deep runs for longer than a fetch from memory takes.
const PREFETCH_DEPTH: usize = 8;

/// Tiles of one member take turns among so many strands.
const TURNS: usize = 4;

const ONCE: Axis = Axis { extent: 1, strides: [0; 3] };

/// One role's loops in a part of a block.
struct Loops {
    axes: Axes,
    /// If the first loop counts vectors: their lanes, and how those end.
    lanes: Option<Axis>,
    end: End,
    /// Whether the members of a tile lie far apart, each followed in memory by its successor in the next tile.
    in_strands: bool,
}

/// The tiles of one size along one role.
struct Share<'a> {
    /// Each member's offsets from the tile's. The last is repeated to fill the array.
    members: [[isize; 3]; MAX_ROWS],
    size: usize,
    masked: bool,
    start: [isize; 3],
    /// The loops from tile to tile.
    cut: [Axis; 2],
    slower: &'a [Axis],
}

impl Loops {
    #[inline]
    fn of(part: &Part<'_>, role: Role, most: usize, blocking: &Blocking) -> Self {
        let geometry = &blocking.geometry;
        let mut loops = Self { axes: Axes::new(), lanes: None, end: End::Whole, in_strands: false };
        if role == geometry.lane_role() {
            let (lanes, width) = (part.lanes(), geometry.routines.lanes);
            loops.end = geometry.end(lanes.extent, most);
            if lanes.extent != width {
                loops.lanes = Some(lanes);
                loops.axes.push(Axis { extent: lanes.extent.div_ceil(width), strides: lanes.at(width) });
            }
            part.each_seen(role, |it| loops.axes.push(it));
        } else {
            loops.in_strands = blocking.takes_in_strands(role);
            part.each_seen(role, |it| enclose(&mut loops.axes, it));
        }
        loops
    }

    /// The offsets of a member of one of the first two loops.
    #[inline]
    fn at(&self, level: usize, index: usize, width: usize) -> [isize; 3] {
        match self.lanes {
            Some(lanes) if level == 0 && self.end == End::Overlapping => {
                lanes.at((index * width).min(lanes.extent - width))
            }
            _ => self.axes.get(level).map_or([0; 3], |it| it.at(index)),
        }
    }

    /// Visits each size of tile, of at most `most` members. A vector has `width` lanes.
    fn divide(&self, most: usize, width: usize, visit: &mut dyn FnMut(&Share<'_>)) {
        let mut share =
            Share { members: [[0; 3]; _], size: 1, masked: false, start: [0; 3], cut: [ONCE; 2], slower: &[] };
        if self.axes.is_empty() {
            return visit(&share);
        }
        let division = Members::of(self.axes.iter().map(|it| it.extent), self.end).divide(most);
        let level = usize::from(division.inner > 1);
        let along = self.axes.get(level).unwrap_or(&ONCE);
        share.slower = self.axes.get(level + 1..).unwrap_or(&[]);
        for group in division.groups() {
            let (apart, next) = if self.in_strands { (group.tiles, 1) } else { (1, group.size) };
            (share.size, share.masked, share.start) = (0, group.masked, along.at(group.start));
            for index in 0..group.size {
                let outer = subtract(self.at(level, group.start + index * apart, width), share.start);
                for inner in 0..division.inner {
                    share.members[share.size] = if level > 0 { add(outer, self.at(0, inner, width)) } else { outer };
                    share.size += 1;
                }
            }
            let last = share.members[share.size - 1];
            share.members[share.size..].fill(last);
            share.cut = [Axis { extent: group.tiles, strides: along.at(next) }, ONCE];
            if self.in_strands && share.size == 1 && group.tiles >= 2 * TURNS {
                let length = group.tiles / TURNS;
                share.cut = [Axis { extent: TURNS, strides: along.at(length) }, Axis { extent: length, ..*along }];
                visit(&share);
                share.start = along.at(group.start + TURNS * length);
                share.cut = [Axis { extent: group.tiles % TURNS, ..*along }, ONCE];
            }
            if share.cut[0].extent > 0 {
                visit(&share);
            }
        }
    }
}

impl Share<'_> {
    #[inline]
    fn enclose(&self, nest: &mut Axes) {
        enclose(nest, self.cut[0]);
        enclose(nest, self.cut[1]);
        self.slower.iter().for_each(|it| enclose(nest, *it));
    }
}

/// One run through the depth, or a part of it, for every tile.
struct Sweep {
    start: [isize; 3],
    inner: Axis,
    /// A loop of such sweeps, around the rows.
    repeats: Axis,
    /// Whether an earlier sweep has written the outputs.
    adds: bool,
}

/// With several `strands`, the tiles take one step of each strand, across all columns, before the next step. So every
/// strand is read in order.
fn sweeps(inner: Axis, strands: usize, mut visit: impl FnMut(Sweep)) {
    let sweep = |first, count, steps, adds| Sweep {
        start: inner.at(first),
        inner: steps,
        repeats: Axis { extent: count, ..inner },
        adds,
    };
    if strands == 1 || inner.extent < 2 * strands {
        return visit(sweep(0, 1, inner, false));
    }
    // Strands of an odd length compete least for the same sets of the cache.
    let length = (inner.extent / strands - 1) | 1;
    let (across, done) = (Axis { extent: strands, strides: inner.at(length) }, length * strands);
    let rest = Axis { extent: inner.extent - done, ..inner };
    let all = [sweep(0, 1, across, false), sweep(1, length - 1, across, true), sweep(done, 1, rest, true)];
    all.into_iter().filter(|it| it.inner.extent * it.repeats.extent > 0).for_each(visit);
}

/// The innermost summed loop, and the others.
fn depth_loops(part: &Part<'_>, blocking: &Blocking, extents: &[usize]) -> (Axis, Axes) {
    let (geometry, mut loops) = (&blocking.geometry, Axes::new());
    part.each_seen(Role::Depth, |it| loops.push(it));
    if geometry.form == Form::Dot && blocking.lane_length() > geometry.routines.lanes {
        return (part.lanes(), loops);
    }
    if loops.len() <= 1 && !blocking.interleaved {
        return (loops.pop().unwrap_or(ONCE), loops);
    }
    let others = || geometry.dims.iter().zip(extents).skip(geometry.lane_dims);
    let depth = || others().filter(|(dim, _)| dim.role == Role::Depth).map(|it| *it.1);
    let (before, mut nest) = (depth().take(blocking.innermost).filter(|&it| it > 1).count(), Axes::new());
    let mut in_order = loops[before..].iter().chain(&loops[..before]);
    // The steps of one innermost loop are interleaved, so it must be the same loop under any packing.
    let kept_apart = blocking
        .interleaved
        .then(|| depth().nth(blocking.innermost).filter(|&it| it > 1).and_then(|_| in_order.next()));
    in_order.for_each(|it| enclose(&mut nest, *it));
    let inner = kept_apart.map_or_else(|| (!nest.is_empty()).then(|| nest.remove(0)), Option::<&Axis>::copied);
    (inner.unwrap_or(ONCE), nest)
}

/// Adds the passes for one part of a block, and returns their work.
pub(super) fn add_passes(passes: &mut Vec<Pass>, part: &Part<'_>, blocking: &Blocking, extents: &[usize]) -> usize {
    let geometry = &blocking.geometry;
    let (routines, width, reduces) = (geometry.routines, geometry.routines.lanes, geometry.form == Form::Dot);
    let batches = Loops::of(part, Role::Batch, 1, blocking);
    let columns = Loops::of(part, Role::Column, geometry.tile[1], blocking);
    let rows = Loops::of(part, Role::Row, MAX_ROWS, blocking);
    let (inner, outer) = depth_loops(part, blocking, extents);
    let (runs, last_lanes) = (outer.iter().map(|it| it.extent).product::<usize>(), part.lanes().extent & (width - 1));
    let outer: Axes<2> =
        outer.iter().map(|it| Axis { extent: it.extent, strides: [it.strides[A], it.strides[B]] }).collect();
    let far_output = !blocking.packed[OUT] && geometry.bytes[OUT] > blocking.blocks.middle_bytes as f64;
    let prefetches_output = far_output
        && matches!(geometry.form, Form::Outer | Form::Batch)
        && blocking.size(Role::Depth) >= PREFETCH_DEPTH;

    let (start, long_lanes, mut all_work) = (part.start(), blocking.lane_length() > width, 0);
    let mut add_columns = |batches: &Share<'_>, sweep: &Sweep, columns: &Share<'_>| {
        let masked = batches.masked || columns.masked || (reduces && last_lanes > 0);
        let steps = sweep.inner.extent;
        let (step, whole, partial) = match geometry.form {
            Form::Dot if long_lanes => (sweep.inner.at(width), steps / width, usize::from(masked)),
            Form::Outer | Form::Elementwise if routines.shapes.free_masks => (sweep.inner.strides, 0, steps),
            _ if masked => (sweep.inner.strides, 0, steps),
            _ => (sweep.inner.strides, steps, 0),
        };
        let step = Axis { extent: whole + partial, strides: [step[A], step[B]] };
        let heights = geometry.heights(columns.size, masked, blocking.interleaved);
        rows.divide(heights.tallest(), width, &mut |rows| {
            let shape = Shape { read: geometry.form.read(), rows: heights.covering(rows.size), columns: columns.size };
            let mut nest = Axes::new();
            let inside = blocking.follows_batch();
            if inside {
                batches.enclose(&mut nest);
            }
            columns.enclose(&mut nest);
            rows.enclose(&mut nest);
            enclose(&mut nest, sweep.repeats);
            if !inside {
                batches.enclose(&mut nest);
            }
            let sums = routines.shapes.sums(shape.rows, shape.columns);
            let work = runs * step.extent * (sums + 2) + 2 * sums + 8;
            all_work += nest.iter().fold(work, |work, it| work * it.extent);
            let depth = Depth {
                step: step.strides,
                whole,
                partial,
                runs: Odometer::new(&outer, step.at(step.extent)),
                interleaved: blocking.interleaved,
            };
            let (mut tiles, partial_bytes) =
                (Nest::new(&nest), if masked { last_lanes } else { width } * routines.size);
            let [a, b] = outer.iter().fold(step.at(step.extent), |walked, it| add(walked, it.at(it.extent - 1)));
            tiles.inner.strides = subtract(tiles.inner.strides, [a, b, 0]);
            let [full, lean] = (routines.microkernels)(shape);
            let follows = |row: usize| rows.members[row][OUT] == (row * partial_bytes) as isize;
            passes.push(Pass {
                entries: [full, if runs == 1 && !blocking.interleaved && !prefetches_output { lean } else { full }],
                start: add(add(add(batches.start, sweep.start), add(columns.start, rows.start)), start),
                tiles,
                rows: std::array::from_fn(|row| [rows.members[row][A], rows.members[row][OUT]]),
                columns: std::array::from_fn::<_, MAX_COLUMNS, _>(|column| columns.members[column]),
                depth,
                work: u32::try_from(work).unwrap_or(u32::MAX),
                partial_bytes: partial_bytes as u8,
                adds: sweep.adds,
                reduces,
                ones: geometry.is_sum,
                conjugated: geometry.conjugated,
                prefetches_output,
                overruns: !masked || 2 * last_lanes >= width && (1..shape.rows).all(follows),
            });
        });
    };
    batches.divide(1, width, &mut |batches| {
        sweeps(inner, blocking.strands, |sweep| {
            columns.divide(geometry.tile[1], width, &mut |columns| add_columns(batches, &sweep, columns));
        });
    });
    all_work
}
