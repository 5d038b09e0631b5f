//! Where a block's elements lie as the microkernel sees them: in place, or packed into a dense buffer.
//!
//! A buffer holds, from the fastest: one *panel* of lanes (BLIS's micro-panel), the depth, the columns, the rows and
//! the batches.

use einfold_ir::{A, Axes, Axis, B, OUT, Role};
use smallvec::SmallVec;

use super::blocking::Blocking;
use super::strategy::Form;
use crate::kernels::mover::{Region, stagger, staging_bytes};
use crate::kernels::transfer::{FROM, TO};
use crate::simd::LINE;

/// Strides or offsets of `a`, `b` and the output in memory, and then as the microkernel sees them.
type Both = [isize; 6];

/// Where the second half of [`Both`] begins.
const SEEN: usize = 3;

pub(crate) struct Packing {
    pub(crate) blocking: Blocking,
    /// For each axis, as the microkernel sees them.
    strides: SmallVec<[[isize; 3]; 6]>,
    /// How much of the last lane axis a panel takes, and the strides between panels.
    panel: Axis<6>,
    pub(crate) scratch: Scratch,
}

/// The sizes of the buffers in a kernel's scratch memory. The shared ones come first, and then each worker's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scratch {
    /// Shared: one sum for each part of the depth of each block of the output, and a flag for each of those.
    pub(crate) sums: usize,
    pub(crate) flags: usize,
    /// Shared: how many packed blocks each operand has, if it is prepacked. The workers then have none of their own.
    pub(crate) prepacked: [usize; 2],
    pub(crate) workers: usize,
    pub(crate) staging: usize,
    /// For each tensor's block; 0 if it is not packed.
    pub(crate) packed: [usize; 3],
    /// How many of the output's buffers a sum passes through.
    pub(crate) levels: usize,
}

impl Scratch {
    /// The bytes of one worker's buffers.
    #[inline]
    pub(crate) fn each(&self) -> usize {
        self.staging + self.own(A) + self.own(B) + self.levels * self.packed[OUT]
    }

    /// The bytes of a worker's buffer for an operand.
    #[inline]
    pub(crate) fn own(&self, operand: usize) -> usize {
        if self.prepacked[operand] == 0 { self.packed[operand] } else { 0 }
    }

    /// Where the prepacked blocks of `a` begin, those of `b`, and the workers' buffers.
    #[inline]
    pub(crate) fn starts(&self) -> [usize; 3] {
        let a = self.sums + self.flags;
        let b = a + self.prepacked[A] * self.packed[A];
        [a, b, b + self.prepacked[B] * self.packed[B]]
    }

    #[inline]
    pub(crate) fn total(&self) -> usize {
        self.starts()[2] + self.workers * self.each()
    }
}

/// A box within a block. A block is two of them if its last panel is narrower than the others.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    packing: &'a Packing,
    extents: &'a [usize],
    start: Both,
    /// The last lane axis within one panel, and the loop over panels. Without lane axes both have an extent of 1.
    lane: Axis<6>,
    panels: Axis<6>,
}

impl Packing {
    /// It is still to be [laid out](Self::lay_out).
    #[inline(always)]
    pub(super) fn new(blocking: Blocking) -> Self {
        Self {
            blocking,
            strides: SmallVec::new(),
            panel: Axis { extent: 1, strides: [0; 6] },
            scratch: Scratch::default(),
        }
    }

    /// Lays out the buffers for its blocks.
    pub(super) fn lay_out(&mut self) {
        let (blocking, geometry) = (&self.blocking, &self.blocking.geometry);
        self.strides.clear();
        geometry.dims.iter().for_each(|dim| self.strides.push(dim.strides));
        if let Some(dim) = geometry.dims[..geometry.lane_dims].last() {
            let extent = if blocking.has_panels() { dim.grain.min(dim.block) } else { dim.block };
            let [a, b, out] = Axis { extent, strides: dim.strides }.at(extent);
            self.panel = Axis { extent, strides: [a, b, out, a, b, out] };
        }
        self.scratch = Scratch { workers: blocking.threads, ..Scratch::default() };
        if blocking.packed.contains(&true) || blocking.streams {
            self.lay_out_buffers();
        }
    }

    fn lay_out_buffers(&mut self) {
        for tensor in [A, B, OUT] {
            if self.blocking.packed[tensor] {
                self.pack(tensor);
            }
            let geometry = &self.blocking.geometry;
            let converts = self.blocking.packed[tensor] && geometry.stored[tensor] != geometry.routines.scalar;
            if converts || (tensor == OUT && self.blocking.streams) {
                self.scratch.staging = self.scratch.staging.max(staging_bytes(self.blocking.bytes(tensor)));
            }
        }
        let Blocking { parts, blocks, packed, prepacked, .. } = self.blocking;
        for operand in [A, B].into_iter().filter(|&operand| prepacked[operand]) {
            let held = self.blocking.geometry.dims.iter().filter(|dim| dim.held[operand]);
            self.scratch.prepacked[operand] = held.map(|dim| dim.blocks()).product();
        }
        if packed[OUT] {
            let each = self.blocking.count(Role::Depth).div_ceil(parts);
            self.scratch.levels = 1 + (each - 1).checked_ilog(blocks.fan_in).unwrap_or(0) as usize;
        }
        if parts > 1 {
            let sums = self.blocking.output_blocks() * parts;
            (self.scratch.sums, self.scratch.flags) = (sums * self.scratch.packed[OUT], sums.next_multiple_of(LINE));
        }
    }

    /// Lays out one tensor's buffer.
    fn pack(&mut self, tensor: usize) {
        let geometry = &self.blocking.geometry;
        let (dims, lane_dims) = (&geometry.dims, geometry.lane_dims);
        let has_lanes = lane_dims > 0 && geometry.vectors()[tensor];
        let mut stride = geometry.routines.size;
        if has_lanes {
            for (index, dim) in dims[..lane_dims].iter().enumerate() {
                self.strides[index][tensor] = stride as isize;
                stride *= if index + 1 == lane_dims { self.panel.extent } else { dim.extent };
            }
            stride = stride.next_multiple_of(geometry.routines.size * geometry.routines.lanes);
        }
        for role in [Role::Depth, Role::Column, Role::Row, Role::Batch] {
            if has_lanes && role == geometry.lane_role() {
                self.panel.strides[SEEN + tensor] = stride as isize;
                stride *= dims[lane_dims - 1].block.div_ceil(self.panel.extent);
            }
            for index in (lane_dims..dims.len()).filter(|&index| dims[index].role == role && dims[index].held[tensor]) {
                // The microkernel walks the depth fastest as one loop, unless the lanes run along it.
                if role != Role::Depth || geometry.form == Form::Dot {
                    stride = stagger(stride);
                }
                self.strides[index][tensor] = stride as isize;
                stride *= dims[index].block;
            }
            stride = stagger(stride);
        }
        self.scratch.packed[tensor] = stride.next_multiple_of(LINE);
    }

    /// The parts of a block that takes so much of each axis.
    #[inline]
    pub(crate) fn parts<'a>(&'a self, extents: &'a [usize]) -> impl Iterator<Item = Part<'a>> {
        let last = self.blocking.geometry.lane_dims.checked_sub(1);
        let lane = last.map_or(self.panel, |last| self.axis(last, extents));
        let width = self.panel.extent;
        let (whole, rest) = if lane.extent == width { (1, 0) } else { (lane.extent / width, lane.extent % width) };
        let part = move |(first, width, count)| {
            let (lane, panels) = (Axis { extent: width, ..lane }, Axis { extent: count, ..self.panel });
            Part { packing: self, extents, start: self.panel.at(first), lane, panels }
        };
        [(0, width, whole), (whole, rest, 1)].into_iter().filter(|&(_, width, count)| width * count > 0).map(part)
    }

    #[inline]
    fn axis(&self, index: usize, extents: &[usize]) -> Axis<6> {
        let ([a, b, out], [x, y, z]) = (self.blocking.geometry.dims[index].strides, self.strides[index]);
        Axis { extent: extents[index], strides: [a, b, out, x, y, z] }
    }
}

/// A move between two of the six places in [`Both`].
#[derive(Clone, Copy)]
pub(crate) struct Move([usize; 2]);

impl Move {
    /// From one buffer of the output to another.
    pub(crate) const MERGE: Self = Self([SEEN + OUT, SEEN + OUT]);
    /// The whole of a step that only copies.
    pub(crate) const COPY: Self = Self([SEEN + B, SEEN + OUT]);

    /// Packing an operand, or unpacking the output.
    pub(crate) const fn of(tensor: usize) -> Self {
        if tensor == OUT { Self([SEEN + OUT, OUT]) } else { Self([tensor, SEEN + tensor]) }
    }
}

impl Part<'_> {
    /// Visits its loops with their roles: the lanes of one panel, the panels, and the other axes.
    fn each_loop(&self, mut visit: impl FnMut(Role, Axis<6>)) {
        let geometry = &self.packing.blocking.geometry;
        for (index, dim) in geometry.dims.iter().enumerate() {
            if index + 1 == geometry.lane_dims {
                visit(dim.role, self.lane);
                visit(dim.role, self.panels);
            } else {
                visit(dim.role, self.packing.axis(index, self.extents));
            }
        }
    }

    /// What a move takes of this part.
    pub(crate) fn region(&self, Move(places): Move) -> Region {
        let (blocking, mut loops) = (&self.packing.blocking, Axes::new());
        self.each_loop(|_, it| {
            if it.strides[places[TO]] != 0 && it.extent > 1 {
                loops.push(Axis { extent: it.extent, strides: places.map(|place| it.strides[place]) });
            }
        });
        let buffered = places.map(|place| place >= SEEN && blocking.packed[place - SEEN]);
        let geometry = &blocking.geometry;
        let contiguous = loops.iter().any(|it| it.strides[TO] == geometry.routines.size as isize);
        Region {
            streams: blocking.streams && contiguous && places[TO] % SEEN == OUT && !buffered[TO],
            loops,
            may_overread: false,
            leads: [FROM, TO].map(|side| !buffered[side] && blocking.leads(places[side] % SEEN)),
            start: places.map(|place| self.start[place]),
            scalars: places.map(|place| if place < SEEN { geometry.stored[place] } else { geometry.routines.scalar }),
            far: if buffered[TO] { FROM } else { TO },
        }
    }

    /// Where it begins, as the microkernel sees it.
    #[inline]
    pub(crate) fn start(&self) -> [isize; 3] {
        seen(self.start)
    }

    /// The lanes of one panel, as the one loop that the microkernel sees.
    #[inline]
    pub(crate) fn lanes(&self) -> Axis {
        match self.packing.blocking.geometry.lane_dims {
            0 | 1 => Axis { extent: self.lane.extent, strides: seen(self.lane.strides) },
            count => {
                let extent = self.extents[..count - 1].iter().product::<usize>() * self.lane.extent;
                Axis { extent, strides: self.packing.strides[0] }
            }
        }
    }

    /// Visits a role's other loops as the microkernel sees them, the one over panels first. None has an extent of 1.
    #[inline]
    pub(crate) fn each_seen(&self, role: Role, mut visit: impl FnMut(Axis)) {
        let geometry = &self.packing.blocking.geometry;
        if role == geometry.lane_role() && self.panels.extent > 1 {
            visit(Axis { extent: self.panels.extent, strides: seen(self.panels.strides) });
        }
        let axes = geometry.dims.iter().zip(self.extents).zip(&self.packing.strides).skip(geometry.lane_dims);
        for ((_, &extent), &strides) in axes.filter(|((dim, extent), _)| dim.role == role && **extent > 1) {
            visit(Axis { extent, strides });
        }
    }

    /// A tensor's strides and extents as the microkernel sees them, up to the `most` elements of each role.
    pub(crate) fn seen_by(&self, tensor: usize, most: [usize; 4]) -> SmallVec<[(usize, f64); 8]> {
        let (mut left, mut loops) = (most.map(|it| it as f64), SmallVec::new());
        self.each_loop(|role, it| {
            let extent = left[role as usize].clamp(1.0, it.extent as f64);
            left[role as usize] /= extent;
            loops.push((it.strides[SEEN + tensor].unsigned_abs(), extent));
        });
        loops
    }
}

#[inline]
fn seen(both: Both) -> [isize; 3] {
    [both[SEEN + A], both[SEEN + B], both[SEEN + OUT]]
}
