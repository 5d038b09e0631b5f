//! Guessing a strategy's work from the step's strides alone, without a schedule. It takes the step for one block, with
//! tiles of average size.

use einfold_ir::{A, Axis, B, OUT, Role, Step, Types};

use super::count::{CROWDED_COPY, CROWDED_MOVE, LONG_RUN, TLB_PAGES};
use super::footprint::crowding;
use super::memory::{Access, Flow, Flows, NEAREST, caches, lost, ramp};
use super::registers::{Arithmetic, Moves, whole};
use super::work::{Bill, Costs, Kind, Tally, Work};
use crate::kernels::isa::{Isa, Routines};
use crate::kernels::nest::{pace, sort_by_key};
use crate::kernels::shapes::{MAX_COLUMNS, MAX_ROWS, WAYS};
use crate::kernels::transfer::{COORDINATES, FROM, Method, REPEATS, is_worth_transposing, side_of_points};
use crate::schedule::blocking::LONG_LOOP;
use crate::schedule::geometry::Tiles;
use crate::schedule::strategy::{Blocks, Form};
use crate::simd::{LINE, PAGE, PIECE};

/// The part of a strategy that a sketch tells apart.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub(super) form: Form,
    pub(super) swapped: bool,
    /// A bit for each of the step's own tensors, before any swap.
    packed: u8,
}

impl Choice {
    /// As a strategy has it.
    pub(super) fn packed(&self) -> [bool; 3] {
        self.tensors().map(|tensor| self.packed >> tensor & 1 == 1)
    }

    #[inline]
    fn tensors(&self) -> [usize; 3] {
        if self.swapped { [B, A, OUT] } else { [A, B, OUT] }
    }
}

/// A choice is not worked out unless it might gain this share of the best one's cost. Nor is it for less than the cost
/// of a move, which is about what working it out takes, unless it decides whether the lanes run along the sum.
const LEAST_GAIN: f64 = 0.04;

/// What a sketch knows of a step.
pub(super) struct Sketch<'a> {
    axes: &'a [Axis],
    types: Types,
    is_sum: bool,
    isa: Isa,
    costs: &'a Costs,
    /// For the compute type.
    routines: &'static Routines,
    /// The product of each role's extents.
    totals: [f64; 4],
    /// For each tensor: its distinct elements, the bytes of one, and its fastest axis.
    elements: [f64; 3],
    sizes: [usize; 3],
    fastest: [&'a Axis; 3],
    /// A bit for each tensor that is not of the compute type.
    converts: u8,
    bytes: f64,
}

/// The axes under the lanes.
struct Lanes<'a> {
    length: usize,
    first: &'a Axis,
    /// For each tensor: how many of the first lanes are contiguous in it, and how often it repeats along them.
    contiguous: [usize; 3],
    repeats: [usize; 3],
}

/// How tiles divide the step.
struct Tiling {
    /// The most rows and columns of a tile, and the tiles along the rows and along the columns.
    tile: [f64; 2],
    counts: [f64; 2],
    /// The steps of a block's depth, and the vectors of all columns.
    steps: f64,
    columns: f64,
}

const NO_AXIS: &Axis = &Axis { extent: 1, strides: [0; 3] };

impl<'a> Sketch<'a> {
    #[inline]
    pub(super) fn new(step: &'a Step, isa: Isa, costs: &'a Costs) -> Self {
        let (axes, types) = (step.loops(), step.types());
        let (mut totals, mut elements, mut fastest) = ([1.0; 4], [1.0; 3], [NO_AXIS; 3]);
        for axis in axes {
            totals[Role::of(axis.strides) as usize] *= real(axis.extent);
            for tensor in [A, B, OUT] {
                elements[tensor] *= if axis.strides[tensor] != 0 { real(axis.extent) } else { 1.0 };
                if pace(axis.strides[tensor]) < pace(fastest[tensor].strides[tensor]) {
                    fastest[tensor] = axis;
                }
            }
        }
        let (mut sizes, mut converts, mut bytes) = ([0; 3], 0, 0.0);
        for tensor in [A, B, OUT] {
            sizes[tensor] = types.stored[tensor].size();
            converts |= u8::from(types.stored[tensor] != types.compute) << tensor;
            bytes += elements[tensor] * real(sizes[tensor]);
        }
        let (is_sum, routines) = (step.is_sum(), isa.routines_over(step.semiring(), types.compute));
        Self { axes, types, is_sum, isa, costs, routines, totals, elements, sizes, fastest, converts, bytes }
    }

    /// The cheapest choice, and its cost without the [traffic](Self::traffic). An order may have settled whether the
    /// lanes run `along_sum`.
    #[inline]
    pub(super) fn best(&self, along_sum: Option<bool>) -> Option<(Choice, f64)> {
        let mut best: Option<(Choice, f64)> = None;
        self.visit(along_sum, &mut |choice, cost| {
            let (choice, cost) = *best.insert(best.filter(|it| it.1 <= cost).unwrap_or((choice, cost)));
            let bound = cost * (1.0 - LEAST_GAIN);
            [if choice.form == Form::Dot { bound } else { bound - self.cost(Kind::Move) }, bound]
        });
        best
    }

    /// Visits the choices that apply and are not plainly worse than another, with their costs. The visitor returns the
    /// costs above which it needs to see no more: for lanes across the sum, and along it.
    pub(super) fn visit(&self, along_sum: Option<bool>, visitor: &mut dyn FnMut(Choice, f64) -> [f64; 2]) {
        let [batches, rows, columns, depth] = self.totals.map(|total| total > 1.0);
        if self.is_sum && !depth && !self.types.conjugated[B] {
            return self.copies(visitor);
        }
        let (mut bounds, both) = ([f64::INFINITY; 2], !self.is_sum);
        let mut look = |form: Form, swapped: bool, applies: bool| {
            if applies && along_sum != Some(form != Form::Dot) {
                self.visit_packings(Choice { form, swapped, packed: 0 }, &mut bounds, visitor);
            }
        };
        // The likeliest go first, so that their costs rule out the others.
        let role = |tensor: usize| Role::of(self.fastest[tensor].strides);
        let swapped = both && role(OUT) == Role::Row;
        let dot_first = role(B) == Role::Depth && !(rows && columns) && (self.is_sum || role(A) == Role::Depth);
        let dot_swapped = both && self.totals[Role::Row as usize] > self.totals[Role::Column as usize];
        look(Form::Dot, dot_swapped, depth && dot_first);
        look(Form::Outer, swapped, true);
        look(Form::Batch, dot_swapped, batches && (rows || columns) && !self.crosses_rows());
        look(Form::Elementwise, false, both && (batches || rows || columns));
        look(Form::Outer, !swapped, both);
        look(Form::Dot, dot_swapped, depth && !dot_first);
        look(Form::Dot, !dot_swapped, depth && both && rows && columns);
        look(Form::Batch, !dot_swapped, batches && rows && columns);
    }

    /// Whether [`Form::Batch`] would read a large operand once, a vector from each of many long rows at a time.
    /// [`Form::Elementwise`] reads the same rows in order.
    #[inline]
    fn crosses_rows(&self) -> bool {
        let ([_, rows, columns, _], larger) = (self.totals, if self.elements[A] > self.elements[B] { A } else { B });
        let fastest = self.fastest[larger];
        self.bytes > 8.0 * NEAREST
            && rows.min(columns) == 1.0
            && rows.max(columns) > real(LONG_LOOP)
            && Role::of(fastest.strides) == Role::Batch
            && fastest.extent >= 2 * self.routines.lanes
    }

    #[inline]
    fn cost(&self, kind: Kind) -> f64 {
        self.costs[kind as usize]
    }

    /// The batches, rows, columns and depth, as a form sees them.
    #[inline]
    fn roles(&self, Choice { form, swapped, .. }: Choice) -> [f64; 4] {
        match self.totals {
            [batches, rows, columns, depth] if form == Form::Elementwise => [1.0, 1.0, batches * rows * columns, depth],
            [batches, rows, columns, depth] if swapped => [batches, columns, rows, depth],
            totals => totals,
        }
    }

    /// What a form's arithmetic costs at least, if a register holds so many lanes.
    #[inline]
    fn least_arithmetic(&self, choice: Choice, lanes: f64) -> f64 {
        let (form, [batches, rows, columns, depth]) = (choice.form, self.roles(choice));
        let shapes = &self.routines.shapes;
        let (parts, sums) = (if shapes.complex { 2.0 } else { 1.0 }, real(shapes.most_sums()));
        let per_lane = 1.0 / lanes;
        let columns = if form.lane_role() == Role::Column { columns * per_lane } else { columns };
        let outputs = batches * rows * columns * if form == Form::Batch { per_lane } else { 1.0 };
        let steps = if form == Form::Dot { depth * per_lane } else { depth };
        let per_row = if rows < 2.0 {
            1.0
        } else if rows < 3.0 {
            0.5
        } else {
            0.25
        };
        let per_column = if columns <= 1.0 || form == Form::Elementwise {
            1.0
        } else if columns <= 2.0 {
            0.5
        } else {
            0.25
        };
        let step = parts * self.cost(Kind::Product) + (per_row + parts * per_column) * self.cost(Kind::Load);
        let tile = (self.cost(Kind::Tile) + self.cost(Kind::Loop)) * (per_row * per_column).max(parts / sums);
        self.cost(Kind::Block) + outputs * (steps * step + parts * self.cost(Kind::Sum) + tile)
    }

    /// The same for one form and swap, under each set of packed tensors that is worth it.
    #[inline]
    fn visit_packings(
        &self,
        mut choice: Choice,
        bounds: &mut [f64; 2],
        visitor: &mut dyn FnMut(Choice, f64) -> [f64; 2],
    ) {
        let (form, side) = (choice.form, usize::from(choice.form == Form::Dot));
        let width = real(self.routines.lanes);
        let least = self.least_arithmetic(choice, width.min(self.roles(choice)[form.lane_role() as usize]));
        if least >= bounds[side] {
            return;
        }
        let ([a, b, _], [of_a, _, of_out]) = (choice.tensors(), form.vectors(self.is_sum));
        let vectors = u8::from(of_a) << a | 1 << b | u8::from(of_out) << OUT;
        let converts = self.converts & !(u8::from(form.widens(self.types.stored[b], self.types.compute)) << b);
        // Those that have no contiguous axis in the lanes' role must be packed, or else a register holds one element.
        let (mut strided, mut moves) = (0, [0.0; 3]);
        for tensor in [A, B, OUT] {
            let axis = self.fastest[tensor];
            let across = vectors >> tensor & 1 == 1 && self.role(choice, axis) != form.lane_role();
            let per_vector = if across { self.cost(Kind::Transposed) * 2.0 } else { self.cost(Kind::Copied) };
            moves[tensor] =
                self.cost(Kind::Move) + self.elements[tensor] * (per_vector / width).min(self.cost(Kind::Single));
            strided |= u8::from(across || axis.strides[tensor] != self.sizes[tensor] as isize) << tensor & vectors;
        }
        let least_moves = |packed: u8| {
            [A, B, OUT].iter().fold(0.0, |sum, &it| if packed >> it & 1 == 1 { sum + moves[it] } else { sum })
        };
        let (needed, has_lanes) = (converts | strided, self.roles(choice)[form.lane_role() as usize] > 1.0);
        let optional = (vectors | u8::from(!self.is_sum && self.bytes > NEAREST) << a) & !needed;
        // For each set of packed tensors that has been worked out: its lanes, and what each tensor costs in the caches.
        let mut seen = [None::<(usize, [f64; 3])>; 8];
        let mut subset = has_lanes.then_some(0_u8);
        while let Some(extra) = subset {
            choice.packed = needed | extra;
            if least + least_moves(choice.packed) < bounds[side] {
                let lanes = self.lanes(choice, vectors & !choice.packed);
                // Packing has to lengthen the lanes, or to save more in the caches than it costs.
                let is_vain = |it: usize| {
                    let without = seen[usize::from(choice.packed & !(1 << it))].filter(|_| extra >> it & 1 == 1);
                    without.is_some_and(|(length, misses)| {
                        self.is_as_good(length, lanes.length, form) && misses[it] < moves[it] / 2.0
                    })
                };
                let mut misses = [0.0; 3];
                if !(is_vain(A) || is_vain(B) || is_vain(OUT)) {
                    *bounds = visitor(choice, self.product(choice, &lanes, &mut misses));
                }
                seen[usize::from(choice.packed)] = Some((lanes.length, misses));
            }
            // The next subset of the optional tensors.
            subset = Some(extra.wrapping_sub(optional) & optional).filter(|&it| it != 0);
        }
        // Single elements. They are no reason to fix a large step to the `dot` form's order.
        choice.packed = converts;
        if (needed != converts || !has_lanes)
            && (form != Form::Dot || self.bytes <= NEAREST || self.routines.lanes == 1)
            && self.least_arithmetic(choice, 1.0) + least_moves(converts) < bounds[side]
        {
            *bounds = visitor(choice, self.product(choice, &self.lanes(choice, vectors & !converts), &mut [0.0; 3]));
        }
    }

    /// Whether lanes of this length are as good as the `other`'s.
    #[inline]
    fn is_as_good(&self, length: usize, other: usize, form: Form) -> bool {
        length >= other || form.fills(length, self.routines.lanes)
    }

    #[inline]
    fn role(&self, choice: Choice, axis: &Axis) -> Role {
        let [a, b, out] = axis.strides;
        choice.form.role(if choice.swapped { [b, a, out] } else { [a, b, out] })
    }

    /// A chain of axes in the lanes' role that is contiguous in all tensors that are `in_place`. If there are none, it
    /// follows the largest tensor.
    #[inline]
    fn lanes(&self, choice: Choice, in_place: u8) -> Lanes<'a> {
        let mut lanes = Lanes { length: 1, first: NO_AXIS, contiguous: [1; 3], repeats: [1; 3] };
        let (mut taken, mut tensors) = (0_u64, [OUT, B, A]);
        if in_place == 0 {
            sort_by_key(&mut tensors, |&it| (choice.packed >> it & 1, -self.elements[it]));
        }
        let key = |axis: &Axis| (pace(axis.strides[tensors[0]]), pace(axis.strides[tensors[1]]));
        while !choice.form.fills(lanes.length, self.routines.lanes) {
            let continues =
                |axis: &Axis, it: usize| axis.strides[it] == lanes.length.wrapping_mul(self.sizes[it]) as isize;
            let mut next: Option<(usize, &Axis)> = None;
            for (index, axis) in self.axes.iter().enumerate().take(64) {
                let follows = |it: usize| in_place >> it & 1 == 0 || continues(axis, it);
                let is_open = taken >> index & 1 == 0 && self.role(choice, axis) == choice.form.lane_role();
                if follows(B) && follows(OUT) && follows(A) && is_open && next.is_none_or(|it| key(axis) < key(it.1)) {
                    next = Some((index, axis));
                }
            }
            let Some((index, axis)) = next else { break };
            let length = lanes.length.saturating_mul(axis.extent);
            for it in [A, B, OUT] {
                if lanes.contiguous[it] == lanes.length && continues(axis, it) {
                    lanes.contiguous[it] = length;
                } else if axis.strides[it] == 0 {
                    lanes.repeats[it] = lanes.repeats[it].saturating_mul(axis.extent);
                }
            }
            (lanes.length, lanes.first) = (length, if taken == 0 { axis } else { lanes.first });
            taken |= 1 << index;
        }
        lanes
    }

    /// The cost of a choice. What each tensor costs in the caches is also added to `misses`.
    fn product(&self, choice: Choice, lanes: &Lanes<'_>, misses: &mut [f64; 3]) -> f64 {
        let mut bill = Bill { costs: self.costs, total: self.cost(Kind::Block) };
        let tiling = self.arithmetic(&mut bill, choice, lanes);
        if choice.packed != 0 {
            let width = self.routines.lanes;
            let panel = match choice.form {
                Form::Dot => lanes.length,
                Form::Batch => width,
                _ if tiling.counts[0] == 1.0 => lanes.length,
                _ => tiling.tile[1] as usize * width,
            };
            for (tensor, has_lanes) in choice.tensors().into_iter().zip(choice.form.vectors(self.is_sum)) {
                if choice.packed >> tensor & 1 == 1 {
                    self.moves(
                        &mut bill,
                        tensor,
                        (has_lanes && lanes.length > 1).then_some((lanes, panel.min(lanes.length))),
                    );
                }
            }
        }
        if self.bytes > NEAREST {
            *misses = self.misses(choice, lanes, &tiling);
        }
        bill.total + misses[A] + misses[B] + misses[OUT]
    }

    #[inline]
    fn arithmetic(&self, bill: &mut Bill<'_>, choice: Choice, lanes: &Lanes<'_>) -> Tiling {
        let (form, [a, b, _]) = (choice.form, choice.tensors());
        let widens = self.converts >> b & 1 > choice.packed >> b & 1;
        let routines = if widens { self.isa.routines(self.types.stored[b]) } else { self.routines };
        let (width, shapes) = (routines.lanes, &routines.shapes);
        // From here on the lanes' role counts vectors.
        let (mut roles, vectors) = (self.roles(choice), whole(lanes.length, width));
        let (in_columns, is_ragged) = (form.lane_role() == Role::Column, lanes.length & (width - 1) != 0);
        roles[form.lane_role() as usize] *= real(vectors) / real(lanes.length);
        let [batches, rows, columns, depth] = roles;
        let is_partial = is_ragged && !(in_columns && vectors > 1 && !shapes.free_masks);

        // The tile with the most sums. One that ends in a partial vector takes no further columns.
        let most_columns = if in_columns && is_partial { real(vectors) } else { columns };
        let (mut tile, most_rows) = ([1, 1], rows.min(real(MAX_ROWS)) as u32 as usize);
        for width in 1..=(most_columns.min(real(MAX_COLUMNS)) + 0.01) as u32 as usize {
            let height = shapes.heights(form.read(), width, is_partial && !in_columns, false).tallest().min(most_rows);
            tile = if height * width >= tile[0] * tile[1] { [height, width] } else { tile };
        }
        const PER: [f64; MAX_ROWS + 1] = [0.0, 1.0, 1.0 / 2.0, 1.0 / 3.0, 1.0 / 4.0, 1.0 / 5.0, 1.0 / 6.0];
        let (strips, mut panels) = (ceil(rows * PER[tile[0]]), ceil(most_columns * PER[tile[1]]));
        if most_columns < columns {
            panels *= columns / most_columns;
        }
        // Each block of the depth writes its tiles again.
        let steps = depth.min(real(Blocks::default().depth));
        let in_place = choice.packed >> a & choice.packed >> b & 1 == 0;
        let run = match form {
            Form::Dot if vectors > 1 => real(vectors),
            _ if in_place => {
                real(self.summed().filter(|&it| !std::ptr::eq(it, lanes.first)).fold(1, |most, it| it.extent.max(most)))
            }
            _ => steps,
        };
        let arithmetic = Arithmetic {
            routines,
            form,
            steps,
            loops: if run < steps { steps / run } else { 1.0 },
            interleaved: shapes.interleaves(tile[0], tile[1]) && steps >= real(LONG_LOOP) && run >= real(WAYS),
            partial: if is_partial { 1.0 / real(vectors) } else { 0.0 },
        };
        let count = batches * strips * panels * if depth > steps { depth / steps } else { 1.0 };
        arithmetic.tiles(bill, &Tiles { count, rows: rows / strips, columns: columns / panels });
        Tiling { tile: [real(tile[0]), real(tile[1])], counts: [strips, panels], steps, columns }
    }

    fn summed(&self) -> impl Iterator<Item = &'a Axis> + use<'a> {
        self.axes.iter().filter(|axis| axis.strides[OUT] == 0)
    }

    /// The elements that are contiguous in a tensor from its fastest axis on, up to the axis `until`.
    #[inline]
    fn run(&self, tensor: usize, until: &Axis) -> usize {
        let (mut length, mut next) = (1, Some(self.fastest[tensor]));
        while let Some(axis) = next
            .filter(|&it| it.strides[tensor].unsigned_abs() == length * self.sizes[tensor] && !std::ptr::eq(it, until))
        {
            length *= axis.extent;
            let stride = length * self.sizes[tensor];
            next = if stride < PAGE {
                self.axes.iter().find(|it| it.strides[tensor].unsigned_abs() == stride)
            } else {
                None
            };
        }
        length
    }

    /// How a tensor moves to or from memory that is contiguous for `length` elements, beginning along this axis. So many
    /// of those are `contiguous` in the tensor too.
    #[inline]
    fn method(&self, tensor: usize, along: &Axis, length: usize, contiguous: usize) -> (Method, [usize; 2]) {
        let (size, stride) = (self.sizes[tensor] as isize, along.strides[tensor]);
        if stride == size {
            return (Method::Runs, [1, length.min(contiguous)]);
        }
        let (run, strided) = (self.run(tensor, along), [1, length.min(along.extent)]);
        let lengths = if tensor == OUT { [length, run] } else { [run, length] };
        let shuffles = tensor != OUT && self.routines.size < PIECE && strided[1] >= self.routines.lanes;
        if shuffles && stride == -size {
            (Method::Reversed, strided)
        } else if shuffles && stride == 2 * size && (run == 1 || size == 4) {
            (Method::Alternate, strided)
        } else if stride == 0
            && self.routines.size < PIECE
            && REPEATS.contains(&along.extent)
            && length.min(run.saturating_mul(along.extent)) >= along.extent * self.routines.lanes
        {
            (Method::Repeated, [1, 1])
        } else if let Some(side) = self.side_of_points(tensor, run, strided[1], stride) {
            let lengths = if tensor == OUT { [strided[1], run] } else { [run, strided[1]] };
            (if side == FROM { Method::Deinterleave } else { Method::Interleave }, lengths)
        } else if is_worth_transposing(lengths, self.routines.size, self.routines.lanes)
            // Runs of two or three words are read a whole piece at a time.
            && (lengths[FROM].saturating_mul(self.routines.size) >= PIECE || tensor != OUT)
        {
            (Method::Transpose, lengths)
        } else {
            (Method::Elements, [1, 1])
        }
    }

    /// The side of such a move that has points, if a tensor has runs of `run` elements that are `stride` bytes apart,
    /// and the other side has `length` of them in a row.
    #[inline]
    fn side_of_points(&self, tensor: usize, run: usize, length: usize, stride: isize) -> Option<usize> {
        let (size, lanes) = (self.routines.size, self.routines.lanes);
        if size == PIECE || self.converts >> tensor & 1 == 1 {
            return None;
        }
        let is_long = run * size >= PIECE || stride == (run * size) as isize;
        let in_tensor = (is_long && length >= lanes && COORDINATES.contains(&run)).then_some(run);
        let opposite = (run >= lanes && COORDINATES.contains(&length)).then_some(length);
        side_of_points(if tensor == OUT { [opposite, in_tensor] } else { [in_tensor, opposite] })
    }

    /// Packing or unpacking a tensor. Its buffer is contiguous along a panel of lanes if it has them, or else the depth.
    fn moves(&self, bill: &mut Bill<'_>, tensor: usize, panel: Option<(&Lanes<'_>, usize)>) {
        let (along, length, contiguous, repeats) = match panel {
            Some((lanes, panel)) => (lanes.first, panel, lanes.contiguous[tensor], lanes.repeats[tensor]),
            None => {
                let summed =
                    self.summed().filter(|it| it.strides[tensor] != 0).min_by_key(|it| pace(it.strides[tensor]));
                let along = summed.unwrap_or(self.fastest[tensor]);
                (along, along.extent.max(self.totals[Role::Depth as usize] as usize), along.extent, 1)
            }
        };
        let (method, lengths) = self.method(tensor, along, length, contiguous);
        let (elements, converts) = (self.elements[tensor] * real(repeats), self.converts >> tensor & 1 == 1);
        Moves { method, blocks: 1.0, elements, lengths, converts }.count(bill, self.routines);
        self.spills(bill, elements, if method == Method::Runs { 0 } else { along.strides[tensor].unsigned_abs() });
    }

    /// What a move of so many elements loses in the first-level cache, if it jumps by a `stride` or by 0.
    #[inline]
    fn spills(&self, bill: &mut Bill<'_>, elements: f64, stride: usize) {
        let lines = elements * real(self.routines.size) / real(LINE);
        if lines > NEAREST / 2.0 / real(LINE) {
            bill.add(Kind::Spilled, lines);
            if stride > 0 {
                bill.add(Kind::Scattered, lines * ramp(crowding(stride, LONG_RUN / 2.0), CROWDED_MOVE));
            }
        }
    }

    /// A copy goes straight to the output, unless it converts or its source crowds the cache.
    fn copies(&self, visitor: &mut dyn FnMut(Choice, f64) -> [f64; 2]) {
        let (mut bill, along) = (Bill { costs: self.costs, total: self.cost(Kind::Block) }, self.fastest[OUT]);
        let (elements, length) = (self.elements[OUT], self.run(OUT, self.fastest[B]).max(along.extent));
        let is_dense = along.strides[OUT] == self.sizes[OUT] as isize;
        let (method, lengths) =
            if is_dense { self.method(B, along, length, along.extent) } else { (Method::Elements, [1; 2]) };
        Moves { method, blocks: 1.0, elements, lengths, converts: false }.count(&mut bill, self.routines);
        let stride =
            if matches!(method, Method::Transpose | Method::Interleave) { along.strides[B].unsigned_abs() } else { 0 };
        self.spills(&mut bill, elements, stride);
        let room = real(length.min(LINE) * LINE) * if stride > 0 { crowding(stride, 0.0) } else { 1.0 };
        let packed = self.converts | u8::from(room >= CROWDED_COPY && self.bytes > 4.0 * NEAREST) << OUT;
        for tensor in [B, OUT].into_iter().filter(|it| packed >> it & 1 == 1) {
            self.moves(&mut bill, tensor, None);
        }
        visitor(Choice { form: Form::Copy, swapped: false, packed }, bill.total);
    }

    /// What each tensor costs in the core's caches.
    fn misses(&self, choice: Choice, lanes: &Lanes<'_>, tiling: &Tiling) -> [f64; 3] {
        let Tiling { tile: [height, width], counts: [strips, panels], steps, columns } = *tiling;
        let (form, [a, b, _], vector) = (choice.form, choice.tensors(), real(self.routines.lanes));
        let across = |vectors: f64| (vectors * vector).min(real(lanes.length));
        let [across_a, across_b] = match form {
            Form::Outer => [1.0, across(width)],
            Form::Dot => [real(lanes.length); 2],
            Form::Batch => [across(1.0); 2],
            _ => [across(width); 2],
        };
        let strip = height * steps * if form == Form::Outer { 1.0 } else { vector };
        let block = (columns * steps * vector).min(real(Blocks::default().middle_bytes >> self.routines.size.ilog2()));
        let times = if form == Form::Elementwise { 1.0 } else { panels };
        let in_place = |it: usize| choice.packed >> it & 1 == 0;
        let mut costs = [0.0, 0.0, if in_place(OUT) { self.scattered_output(choice, lanes) } else { 0.0 }];
        if !self.is_sum {
            costs[a] = self.rereads(
                a,
                Reads { form, in_place: in_place(a), times, held: strip, tile: strip, across: across_a, steps },
            );
        }
        let tile = width * steps * vector;
        costs[b] = self.rereads(
            b,
            Reads { form, in_place: in_place(b), times: strips, held: block, tile, across: across_b, steps },
        );
        costs
    }

    /// The cost of the lines that the microkernel reads again from the second-level cache.
    #[inline]
    fn rereads(&self, tensor: usize, reads: Reads) -> f64 {
        let (Reads { form, in_place, times, held, across, tile, steps }, mut bill) =
            (reads, Bill { costs: self.costs, total: 0.0 });
        let size = real(if in_place { self.sizes[tensor] } else { self.routines.size });
        let (bytes, fastest) = (self.elements[tensor] * size, self.fastest[tensor]);
        let (lines, dense) = (bytes / real(LINE), tile * size);
        // Unless a tile's steps follow each other in memory, each begins a run of its own.
        let stride = self.summed().map(|it| pace(it.strides[tensor])).min().map_or(0, |it| it.wrapping_add(1));
        let jumps = in_place && form != Form::Dot && real(stride) > (across * size).max(real(LINE) / 2.0);
        let rows_follow = across == 1.0 && fastest.strides[OUT] != 0 && fastest.strides[1 - tensor] == 0;
        let run = match form {
            _ if jumps && rows_follow => dense / steps,
            Form::Dot if in_place => across * size,
            _ if jumps => across * size,
            _ => dense,
        };
        let (mut room, mut waste) = (held * size, 1.0);
        if run < dense {
            // What stays in cache is longer runs, if the tile's neighbours follow it in memory.
            let held_run = if held > tile {
                (real(self.run(tensor, NO_AXIS)) * size).min(run * held / tile).max(run)
            } else {
                run
            };
            waste += (real(LINE) - held_run.min(real(PIECE))) / held_run;
            room *= waste * if jumps { crowding(stride, held_run) } else { 1.0 };
            bill.add(Kind::Missed, lines * (waste - 1.0) * lost(bytes.min(4.0 * room), NEAREST));
        }
        let again = lines * waste * (times - 1.0);
        if again > 0.0 && room > NEAREST / 2.0 {
            bill.add(if run < LONG_RUN.min(dense) { Kind::Crowded } else { Kind::Reread }, again * lost(room, NEAREST));
            bill.add(Kind::Overflowed, again * lost(room, real(caches(room).own)));
        }
        let pages = steps * (real(stride) / real(PAGE)).min(1.0);
        if jumps && pages > TLB_PAGES[0] {
            bill.add(Kind::Page, bytes * times / dense * pages * ramp(pages, TLB_PAGES));
        }
        bill.total
    }

    /// The cost of a large output's lines, if tiles write a small part of each at a time.
    #[inline]
    fn scattered_output(&self, choice: Choice, lanes: &Lanes<'_>) -> f64 {
        let (size, fastest) = (self.sizes[OUT], self.fastest[OUT]);
        let run = size
            * match self.role(choice, fastest) {
                _ if choice.form == Form::Batch => lanes.length.min(self.routines.lanes),
                Role::Column => fastest.extent.max(if choice.form == Form::Dot { 1 } else { lanes.length }).min(LINE),
                Role::Row => fastest.extent.min(4),
                _ => 1,
            };
        if run >= LINE || self.run(OUT, NO_AXIS) * size <= LINE {
            return 0.0;
        }
        let bytes = self.elements[OUT] * real(size);
        let missed =
            (bytes / real(run) - bytes / real(LINE)) * lost(bytes / self.totals[Role::Batch as usize], NEAREST);
        missed * self.cost(Kind::Missed)
    }

    /// The cost of bringing the tensors from beyond the core's caches, beside other work of this cost. It hardly
    /// depends on the choice.
    #[inline]
    pub(super) fn traffic(&self, other: f64) -> f64 {
        if self.bytes <= real(caches(self.bytes).own) / 2.0 {
            return 0.0;
        }
        let mut bill = Bill { costs: self.costs, total: 0.0 };
        let tensors = [A, B, OUT].map(|tensor| {
            // The gaps within a line are brought in too.
            let bytes = self.elements[tensor]
                * real(self.fastest[tensor].strides[tensor].unsigned_abs().clamp(self.sizes[tensor], LINE));
            Flow {
                bytes,
                brought: bytes,
                run: real((self.run(tensor, NO_AXIS) * self.sizes[tensor]).clamp(4 * LINE, PAGE)),
                access: Access::InPlace,
            }
        });
        let busy = other * Work::GUESSES[Kind::Tile as usize] / self.costs[Kind::Tile as usize].max(f64::MIN_POSITIVE);
        Flows { tensors, held: 0.0, threads: 1.0, share: 1.0, busy: busy.min(f64::MAX / 2.0) }.count(&mut bill);
        bill.total
    }
}

/// How the microkernel reads an operand, in elements.
struct Reads {
    form: Form,
    in_place: bool,
    /// How often it reads each element, and how many have to stay in cache from one read to the next.
    times: f64,
    held: f64,
    /// How many one tile reads, and how many of those are contiguous along the lanes.
    tile: f64,
    across: f64,
    /// The steps of its depth.
    steps: f64,
}

/// A count as a number. Going through a signed type takes one instruction in place of five.
#[inline(always)]
fn real(count: usize) -> f64 {
    count.min(isize::MAX as usize) as isize as f64
}

/// Rounds up without the library call that x86-64 makes for it. A hair over a whole number is a rounding error.
#[inline(always)]
fn ceil(value: f64) -> f64 {
    (value + 0.999) as i64 as f64
}
