//! Cutting a step into blocks that fit the caches.
//!
//! A block is a box: a range of each axis. Its part of `b` stays in cache while its rows of `a` stream past.

use einfold_ir::{A, Axis, B, OUT, Role, Scalar};
use smallvec::SmallVec;

use super::geometry::{Dim, Geometry};
use super::order::{Order, Summed};
use super::strategy::{Blocks, Form, Strategy};
use crate::kernels::isa::Routines;
use crate::kernels::nest::{pace, sort_by_key};
use crate::kernels::shapes::WAYS;
use crate::simd::{LINE, PAGE};

/// A block grows to at most so many rows, vectors of columns or batches. More would share no further cost.
const MOST_MEMBERS: usize = 2048;

/// A *strand* is a run of memory that is read in order, far from the others. Reading so many at once was measured to
/// be 1.5 times as fast as reading one, or as reading rows that share their pages a tile's width at a time.
const STRANDS: usize = 8;

/// An innermost loop of so many steps hides the cost of starting it. A shorter depth is not interleaved either, since
/// the processor overlaps whole tiles instead.
pub(crate) const LONG_LOOP: usize = 16;

#[derive(Clone)]
pub(crate) struct Blocking {
    pub(crate) geometry: Geometry,
    /// As the strategy asks, and the output too where a sum is long or shared between threads.
    pub(crate) packed: [bool; 3],
    pub(crate) blocks: Blocks,
    /// How many threads work on it.
    pub(crate) threads: usize,
    /// How many blocks of columns one unit of work takes, for each packing of `a`.
    pub(crate) span: usize,
    /// Whether all of an operand is packed before any unit of work begins, into one buffer that all threads read.
    pub(crate) prepacked: [bool; 2],
    fetches: bool,
    pub(crate) streams: bool,
    /// Whether it keeps to a given order, so that nothing about the depth may change.
    pub(super) ordered: bool,
    // As in `Order`.
    pub(crate) parts: usize,
    pub(crate) strands: usize,
    pub(crate) innermost: usize,
    pub(crate) interleaved: bool,
    pub(crate) buffered: bool,
}

impl Blocking {
    /// Its blocks are still to be [sized](Self::size_blocks) and [shared](Self::share).
    #[inline(always)]
    pub(super) fn new(geometry: Geometry, strategy: &Strategy, order: Option<&Order>) -> Self {
        let Strategy { packed, fetches, streams, blocks, .. } = *strategy;
        Self {
            geometry,
            packed: [packed[A], packed[B], packed[OUT] || order.is_some_and(|it| it.buffered)],
            blocks: Blocks { fan_in: order.map_or(blocks.fan_in.max(2), |it| it.fan_in), ..blocks },
            threads: 1,
            span: 1,
            prepacked: [false; 2],
            fetches,
            streams,
            ordered: order.is_some(),
            parts: order.map_or(1, |it| it.parts),
            strands: order.map_or(1, |it| it.strands),
            innermost: order.map_or(0, |it| it.innermost),
            interleaved: order.is_some_and(|it| it.interleaved),
            buffered: order.is_some_and(|it| it.buffered),
        }
    }

    /// Sizes the blocks for the caches. They may be cut further if the step `is_shared` between threads.
    pub(super) fn size_blocks(&mut self, is_shared: bool) {
        let (ordered, Blocks { depth, near_bytes, middle_bytes, .. }) = (self.ordered, self.blocks);
        let is_free = move |dim: &Dim| !ordered || dim.role != Role::Depth;
        let is_small = self.geometry.bytes.iter().sum::<f64>() <= near_bytes as f64;
        let is_one_block = is_small && (ordered || self.geometry.total(Role::Depth) <= depth);
        if self.geometry.form != Form::Copy && (!is_one_block || is_shared || self.packed.contains(&true)) {
            self.geometry.set_grains(ordered);
        }
        if is_one_block {
            return self.geometry.dims.iter_mut().filter(|dim| is_free(dim)).for_each(|dim| dim.block = dim.extent);
        }
        if self.geometry.form == Form::Copy {
            self.grow(None, self.room(OUT, middle_bytes / 2));
        } else {
            self.cover_runs();
            if !ordered {
                self.size_depth();
            }
            // A few rows that take many additions get them in a buffer, which is aligned and shares no line with another thread's.
            let has_few_rows = self.geometry.total(Role::Row) <= self.geometry.tile[0];
            self.packed[OUT] |= has_few_rows
                && (is_shared || self.is_far(B))
                && self.count(Role::Depth) >= LONG_LOOP / 2
                && (self.geometry.form, self.strands, self.blocks.scratch_bytes) == (Form::Outer, 1, usize::MAX);
            self.size_kept_axes();
        }
        self.geometry.dims.iter_mut().filter(|dim| is_free(dim)).for_each(|dim| dim.cut(dim.blocks()));
    }

    /// Decides the rest of the order, once the depth's blocks and parts are final.
    pub(super) fn settle_order(&mut self) {
        let geometry = &self.geometry;
        let several = self.count(Role::Depth) > 1 || self.strands > 1;
        let converts = geometry.stored[OUT] != geometry.routines.scalar;
        self.buffered = self.parts > 1
            || self.count(Role::Depth) > self.blocks.fan_in
            || (several && converts)
            || (self.strands > 1 && self.packed[OUT]);
        self.packed[OUT] |= self.buffered;

        // The innermost loop is the lanes, if they run along the sum for more than a register. Otherwise it is the first
        // chain of other axes that merge into a long loop, or else the longest chain.
        let (along_lanes, width) = (geometry.form == Form::Dot, geometry.routines.lanes);
        let others = || geometry.dims[geometry.lane_dims..].iter().filter(|dim| dim.role == Role::Depth);
        let (mut steps, mut run) = (1, 1);
        let (mut longest, mut start, mut length, mut end) = (0, (0, 1), 1, None);
        for (index, dim) in others().enumerate().filter(|(_, dim)| dim.block > 1) {
            let in_place = |operand: usize| if self.packed[operand] { 0 } else { dim.strides[operand] };
            let axis = Axis { extent: dim.block, strides: [in_place(A), in_place(B)] };
            (start, length) =
                if end == Some(axis.strides) { (start, length * dim.block) } else { ((index, dim.block), dim.block) };
            (end, steps) = (Some(axis.at(dim.block)), steps * dim.block);
            if longest < length.min(LONG_LOOP) {
                (longest, (self.innermost, run)) = (length, start);
            }
        }
        if along_lanes && self.lane_length() > width {
            (self.innermost, run) = (0, self.lane_length() / width);
            steps *= run;
        }

        let [rows, columns] = geometry.tile;
        let few_sums =
            geometry.routines.shapes.interleaves(geometry.heights(columns, false, false).covering(rows), columns);
        self.interleaved = few_sums && self.strands == 1 && steps >= LONG_LOOP && run >= WAYS;
    }

    /// Its order of additions. The strategy says which operand is which.
    pub(crate) fn order(&self, strategy: &Strategy) -> Order {
        let summed = |dim: &Dim| {
            let strides = [A, B].map(|operand| dim.strides[strategy.tensors()[operand]]);
            Summed { axis: Axis { extent: dim.extent, strides }, block: dim.block }
        };
        let mut axes = SmallVec::new();
        self.geometry.with_role(Role::Depth).for_each(|dim| axes.push(summed(dim)));
        let Self { innermost, interleaved, strands, parts, buffered, .. } = *self;
        let lanes = (self.geometry.form == Form::Dot).then_some(self.geometry.lane_dims);
        Order { axes, lanes, innermost, interleaved, strands, parts, fan_in: self.blocks.fan_in, buffered }
    }

    /// Halves the block along one axis of a packed tensor, where that repeats the least work. `false` if none is left.
    pub(super) fn shrink(&mut self, packed: [bool; 3]) -> bool {
        let (sizes, inner_lanes) = (Role::ALL.map(|role| self.size(role)), self.geometry.lane_dims.saturating_sub(1));
        // A copy that streams has a staging buffer.
        let buffered = [packed[A], packed[B], packed[OUT] || self.streams];
        let is_open = |dim: &&mut Dim| {
            dim.block > 1 && (0..3).any(|it| buffered[it] && dim.held[it]) && !(self.ordered && dim.role == Role::Depth)
        };
        // Batches share nothing. Among the other roles, the work that is repeated goes with one over the size.
        let merit =
            |dim: &&mut Dim| (dim.block > dim.grain, dim.role == Role::Batch, sizes[dim.role as usize], dim.reach());
        let Some(dim) = self.geometry.dims[inner_lanes..].iter_mut().filter(is_open).max_by_key(merit) else {
            return false;
        };
        let half = dim.block / 2;
        dim.block = if dim.block > dim.grain { (half - half % dim.grain).max(dim.grain) } else { half };
        true
    }

    /// The product of a role's block sizes.
    pub(crate) fn size(&self, role: Role) -> usize {
        self.geometry.with_role(role).map(|dim| dim.block).product()
    }

    /// Into how many blocks a role's axes are cut.
    pub(crate) fn count(&self, role: Role) -> usize {
        self.geometry.with_role(role).map(Dim::blocks).product()
    }

    /// Into how many blocks the output is cut.
    pub(crate) fn output_blocks(&self) -> usize {
        self.count(Role::Column) * self.count(Role::Row) * self.count(Role::Batch)
    }

    /// The size of the first unit of work over that of the average one, if each has `span` blocks of columns. Blocks at
    /// an edge are smaller.
    pub(crate) fn unevenness(&self, span: usize) -> f64 {
        let differs = |role| role != Role::Depth && (role != Role::Column || span == 1);
        let kept = self.geometry.dims.iter().filter(|dim| differs(dim.role) && dim.block < dim.extent);
        kept.map(|dim| (dim.block * dim.blocks()) as f64 / dim.extent as f64).product()
    }

    /// Into how many units of work the step is cut.
    pub(crate) fn units(&self) -> usize {
        let columns = self.count(Role::Column);
        self.output_blocks() / columns * columns.div_ceil(self.span) * self.parts
    }

    /// The bytes of a tensor's part of a block.
    pub(crate) fn bytes(&self, tensor: usize) -> usize {
        let blocks = self.geometry.dims.iter().filter(|dim| dim.held[tensor]).map(|dim| dim.block);
        blocks.fold(self.geometry.routines.size, usize::saturating_mul)
    }

    /// Whether a tensor's next block is prefetched during this one: it is large, and the block fits in cache beside this one.
    pub(crate) fn fetches_ahead(&self, tensor: usize) -> bool {
        let wanted = self.fetches && !(tensor == OUT && self.streams) && !self.is_prepacked(tensor);
        wanted && self.is_far(tensor) && self.bytes(tensor) <= self.blocks.far_bytes / 8
    }

    /// Whether packed lanes are cut into panels of a tile's width. A block that stays near the core and is read only
    /// once gains nothing by that, and moves faster in long runs.
    pub(crate) fn has_panels(&self) -> bool {
        let geometry = &self.geometry;
        let packs_lanes = geometry.vectors().iter().zip(self.packed).any(|(&lanes, packed)| lanes && packed);
        match geometry.form {
            Form::Dot | Form::Elementwise => false,
            Form::Batch => packs_lanes,
            _ => packs_lanes && (self.size(Role::Row) > geometry.tile[0] || self.bytes(B) > 2 * self.blocks.near_bytes),
        }
    }

    /// Whether dot products take a role's members in strands, because a large operand is read in place along it.
    pub(crate) fn takes_in_strands(&self, role: Role) -> bool {
        let large = |operand: usize| self.is_far(operand) && !self.packed[operand];
        self.geometry.form == Form::Dot
            && self.geometry.lane_dims > 0
            && (role != Role::Column && large(A) || role != Role::Row && large(B))
    }

    /// Whether a transpose prefetches a tensor itself: it is large, in short runs, and not prefetched a block ahead.
    pub(crate) fn leads(&self, tensor: usize) -> bool {
        self.is_far(tensor) && !self.fetches_ahead(tensor) && self.run_bytes(tensor) < 8 << 10
    }

    /// Whether a tensor is too large to stay in the core's caches.
    fn is_far(&self, tensor: usize) -> bool {
        self.geometry.bytes[tensor] > self.blocks.far_bytes as f64 / 2.0
    }

    /// The contiguous bytes that a block has of a tensor.
    pub(crate) fn run_bytes(&self, tensor: usize) -> usize {
        let longer = |&run: &usize| {
            let strides = self.geometry.dims.iter().map(|dim| (dim.strides[tensor].unsigned_abs(), dim.block));
            // A small gap wastes part of a line, but does not break the stream.
            let next = strides.filter(|&(stride, block)| block > 1 && (run..=run.max(LINE / 2)).contains(&stride));
            next.map(|(stride, block)| stride * block).min()
        };
        std::iter::successors(Some(self.geometry.stored[tensor].size()), longer).last().unwrap_or_default()
    }

    /// By what factor a tensor's part of a block can grow within `bytes`.
    fn room(&self, tensor: usize, bytes: usize) -> f64 {
        bytes as f64 / self.bytes(tensor) as f64
    }

    /// By what factor a role can grow within [`MOST_MEMBERS`].
    fn member_room(&self, role: Role) -> f64 {
        let geometry = &self.geometry;
        let each = if role == geometry.lane_role() { self.lane_length().min(geometry.routines.lanes) } else { 1 };
        (MOST_MEMBERS * each) as f64 / self.size(role) as f64
    }

    /// The elements along a block's lane axes.
    pub(crate) fn lane_length(&self) -> usize {
        self.geometry.dims[..self.geometry.lane_dims].iter().map(|dim| dim.block).product()
    }

    /// Enlarges the block along one role, or any, by up to `factor`. It doubles, again and again, the axis that covers
    /// the fewest bytes of some tensor.
    fn grow(&mut self, role: Option<Role>, mut factor: f64) {
        /// A block may be so much over its budget, rather than leave a sliver of an axis.
        const SLACK: f64 = 1.25;
        let mut open: SmallVec<[&mut Dim; 6]> = SmallVec::new();
        let growing = |dim: &&mut Dim| role.is_none_or(|role| role == dim.role) && dim.block < dim.extent;
        self.geometry.dims.iter_mut().filter(growing).for_each(|dim| open.push(dim));
        if open.iter().map(|dim| dim.extent as f64 / dim.block as f64).product::<f64>() <= factor {
            return open.iter_mut().for_each(|dim| dim.block = dim.extent);
        }
        while factor > 1.0 {
            let Some(index) = (0..open.len()).min_by_key(|&index| open[index].reach()) else { return };
            let (step, dim) = (if open.len() == 1 { factor } else { factor.min(2.0) }, &mut *open[index]);
            let wanted = dim.block as f64 * step;
            let block = if dim.extent as f64 <= SLACK * wanted { dim.extent } else { wanted as usize };
            let block = if block > dim.grain && block < dim.extent { block - block % dim.grain } else { block };
            let grows = block > dim.block;
            if grows {
                (factor, dim.block) = (factor * dim.block as f64 / block as f64, block);
            }
            if !grows || block == dim.extent {
                open.remove(index);
            }
        }
    }

    /// Takes enough of each large tensor's fastest axes to use whole cache lines.
    fn cover_runs(&mut self) {
        let follows_batch = self.follows_batch();
        let geometry = &mut self.geometry;
        let (size, lone) = (geometry.routines.size, geometry.total(Role::Row) * geometry.total(Role::Column) == 1);
        // Longer runs than these would lengthen a running sum beyond what single precision bears.
        let single = matches!(geometry.routines.scalar, Scalar::F32 | Scalar::Complex32);
        let summed_run = self.blocks.run_bytes.min(if single { 256 } else { 512 });
        for tensor in [A, B, OUT] {
            if geometry.bytes[tensor] <= self.blocks.middle_bytes as f64 {
                continue;
            }
            let (run, stored, form) = (self.blocks.run_bytes, geometry.stored[tensor].size(), geometry.form);
            let dims = &mut geometry.dims;
            let mut fastest: SmallVec<[usize; 6]> =
                (0..dims.len()).filter(|&it| dims[it].strides[tensor] != 0).collect();
            sort_by_key(&mut fastest, |&it| dims[it].strides[tensor].unsigned_abs());
            let mut covered = 0;
            for index in fastest {
                let dim = &mut dims[index];
                // An axis that overlaps a faster one, as sliding windows do, would multiply the block and add no line.
                let stride = dim.strides[tensor].unsigned_abs();
                if stride < covered {
                    continue;
                }
                let run = match dim.role {
                    // A batch brings no reuse, so a block takes little of one that is interleaved with the other axes.
                    Role::Batch if follows_batch && tensor == OUT => PAGE,
                    Role::Batch if stride < LINE => LINE.min(run),
                    Role::Batch => 4 * run,
                    // The operands may lie along different summed axes, which then crowd out the rows and columns,
                    // and lengthen each running sum.
                    Role::Depth if lone && form == Form::Dot => summed_run / 2 * stored,
                    Role::Depth => summed_run / 2 * stored / size,
                    Role::Row | Role::Column => run,
                };
                let wanted = run.div_ceil(stride);
                if wanted > dim.block && !(self.ordered && dim.role == Role::Depth) {
                    dim.block = wanted.next_multiple_of(if wanted < dim.grain { 1 } else { dim.grain }).min(dim.extent);
                }
                covered = stride.saturating_mul(dim.block);
            }
        }
    }

    /// Grows the block's depth, which is BLIS's `kc`.
    fn size_depth(&mut self) {
        let geometry = &self.geometry;
        let Routines { size, lanes, .. } = *geometry.routines;
        let (rows, columns) = (geometry.total(Role::Row), geometry.lanes());
        let mut depth = self.blocks.depth;
        // What is read once streams best in long runs, and double precision bears the longer sums.
        if self.streams_b() && matches!(geometry.routines.scalar, Scalar::F64 | Scalar::Complex64) {
            depth *= 2;
        }
        match geometry.form {
            // Without lanes, a tile takes only a few elements of each row of `b`, and the next tile their neighbours.
            Form::Dot if self.streams_b() && self.lies_along_columns() => depth = depth.min(STRANDS),
            Form::Dot => depth *= self.lane_length().min(lanes),
            Form::Batch => depth = depth.min(self.blocks.near_bytes / (2 * geometry.tile[0] * lanes * size)),
            _ if self.has_narrow_rows() => {
                let row = self.geometry.with_role(Role::Depth).map(|dim| dim.strides[B].unsigned_abs()).sum::<usize>();
                depth = depth.min(self.blocks.middle_bytes / row);
                // Each sweep over the strands is one addition to the output, so fewer blocks may share a buffer.
                self.blocks.fan_in = (self.blocks.fan_in * STRANDS / depth.max(STRANDS)).max(2);
                self.strands = STRANDS;
                // Each sweep reads and writes the output's rows again, and in a buffer they do not crowd each other out.
                self.packed[OUT] |= rows > 1 && self.blocks.scratch_bytes == usize::MAX;
            }
            // A large `b` that is read in place streams best a few long rows at a time.
            _ if !self.packed[B] && geometry.bytes[B] > self.blocks.middle_bytes as f64 => {
                depth = depth.min((self.blocks.near_bytes / size / columns).max(8).max(rows.saturating_mul(4)));
            }
            // So does one that is packed and hardly reused.
            _ if self.packs_rows_once() => {
                depth = depth.min((self.blocks.near_bytes / size / columns).max(STRANDS));
            }
            _ => {}
        }
        self.grow(Some(Role::Depth), depth as f64 / self.size(Role::Depth) as f64);
        self.packed[OUT] |= self.count(Role::Depth) > self.blocks.fan_in;
    }

    /// Whether `b` is large, and read once and in place.
    pub(super) fn streams_b(&self) -> bool {
        self.is_far(B) && !self.packed[B] && self.geometry.total(Role::Row) <= self.geometry.tile[0]
    }

    /// Whether tiles follow each other along the batch, which writes a large output in long runs. It is for a depth so
    /// short that writing takes longer than reading the operands again.
    pub(super) fn follows_batch(&self) -> bool {
        let geometry = &self.geometry;
        geometry.form == Form::Batch
            && !self.packed[OUT]
            && self.is_far(OUT)
            && geometry.total(Role::Depth) < LONG_LOOP / 2
            && geometry.bytes[OUT] > 4.0 * (geometry.bytes[A] + geometry.bytes[B])
    }

    /// Whether `b` is large, packed for one row of tiles, and lies along the lanes, if perhaps backwards or with gaps.
    pub(super) fn packs_rows_once(&self) -> bool {
        let geometry = &self.geometry;
        self.packed[B]
            && geometry.bytes[B] > self.blocks.middle_bytes as f64
            && geometry.total(Role::Row) <= geometry.tile[0]
            && self.lies_along_columns()
    }

    /// Whether the fastest axis of `b` is a column.
    fn lies_along_columns(&self) -> bool {
        self.geometry.dims.iter().min_by_key(|dim| pace(dim.strides[B])).is_some_and(|dim| dim.role == Role::Column)
    }

    /// Whether a `b` that [streams](Self::streams_b) has one summed axis, whose stride is less than a page.
    fn has_narrow_rows(&self) -> bool {
        let mut depth = self.geometry.with_role(Role::Depth);
        let (Some(dim), None) = (depth.next(), depth.next()) else { return false };
        let narrow = (LINE..PAGE).contains(&dim.strides[B].unsigned_abs());
        self.streams_b() && narrow && dim.extent >= 4 * STRANDS
    }

    /// Grows the block's columns until its part of `b` fills the cache that is to hold it, then its rows, then its batches.
    fn size_kept_axes(&mut self) {
        let Blocks { near_bytes, middle_bytes, far_bytes, .. } = self.blocks;
        let (rows, tile_rows) = (self.geometry.total(Role::Row), self.geometry.tile[0]);
        let batch = self.size(Role::Batch) / if self.geometry.form == Form::Batch { self.lane_length() } else { 1 };
        let packs = self.packed.contains(&true);

        // With one row of tiles nothing of `b` is used twice, and it is only held if it is packed.
        let packs_a_too = self.geometry.form == Form::Elementwise && self.packed[A];
        let held = if self.streams_b() && !packs_a_too && self.size(Role::Depth) > 1 {
            middle_bytes
        } else if self.geometry.form == Form::Elementwise && self.packed[A] != self.packed[B] && self.is_far(OUT) {
            // A transposed block is square, and the tensors in place wait at the start of each of its short runs.
            2 * near_bytes
        } else if rows <= tile_rows && packs {
            near_bytes
        } else if rows.saturating_mul(self.size(Role::Depth) * self.geometry.routines.size) <= middle_bytes / 4 {
            // A wide block of `b` is there to pass over `a` less often, which gains nothing if `a` is small.
            (middle_bytes / 3).saturating_mul(batch).min(far_bytes)
        } else {
            middle_bytes.saturating_mul(batch).min(far_bytes)
        };
        let mut room = self.room(B, held).min(self.member_room(Role::Column));
        if self.geometry.form == Form::Elementwise {
            room = room.min(self.room(A, held)).min(self.room(OUT, held));
        } else if self.packed[OUT] {
            let least_rows = rows.min(8 * tile_rows).div_ceil(self.size(Role::Row));
            room = room.min(self.room(OUT, middle_bytes.saturating_mul(batch).min(far_bytes) / least_rows));
        }
        self.grow(Some(Role::Column), room);

        // Rows share the cost of bringing in a block of `b`, unless it is the only one.
        let b_changes = self.count(Role::Column) * self.count(Role::Depth) > 1;
        let mut room = self.member_room(Role::Row);
        if !b_changes || self.packed[A] {
            room = room.min(self.room(A, if b_changes { far_bytes } else { middle_bytes / 2 }));
        }
        if self.packed[OUT] {
            let deep = self.count(Role::Depth) > 1;
            room = room
                .min(self.room(OUT, if deep { far_bytes } else { middle_bytes.saturating_mul(batch).min(far_bytes) }));
        } else if !b_changes {
            room = room.min(self.room(OUT, middle_bytes));
        }
        self.grow(Some(Role::Row), room);

        let bytes = [A, B, OUT].map(|tensor| self.bytes(tensor) as f64).iter().sum::<f64>();
        let room = if packs { near_bytes } else { middle_bytes / 2 } as f64 / bytes;
        self.grow(Some(Role::Batch), room.min(self.member_room(Role::Batch)));
    }
}
