//! Factoring the correlations and solving with the factor, a panel at a time, so that neither leaves the device.

use super::{PANEL, Shape};
use crate::WARP;
use crate::builder::{ALWAYS, Address, Builder, Module, Space, Type, Value};

impl Shape {
    /// The address of an element.
    fn element(&self, b: &Builder, matrix: Address, row: Value, column: Value) -> Address {
        b.index(b.index(matrix, row, self.scalar.size()), column, self.column_bytes())
    }

    fn column_bytes(&self) -> usize {
        self.pitch() * self.scalar.size()
    }

    /// Multiplies each correlation by the scales of its row and its column and by a factor, sets the diagonal to 1, and
    /// copies the result. With a factor of 0 it reads no correlation. The parameters are the addresses of the matrix,
    /// the copy and the scales, and the factor.
    pub fn rescaling(&self) -> Module {
        const THREADS: usize = 256;
        let (builder, ty, pitch) = (Builder::new(self.target), self.ty(), self.pitch());
        let b = &builder;
        let [matrix, copy, scales] = [Space::Global, Space::Global, Space::ReadOnly].map(|space| b.pointer(space));
        let (factor, place) = (b.parameter(ty), b.digits(b.block(), &[pitch.div_ceil(THREADS), pitch]));
        let (row, column) = (b.mad(place[0], THREADS, b.thread()), place[1]);
        let below = b.and(b.less(column, row), b.less(row, self.dimension));
        let [of_row, of_column] = [row, column].map(|index| b.load_one(below, b.index(scales, index, ty.size()), ty));
        let old = b.load_one(b.and(below, b.less(ty.number(0.0), factor)), self.element(b, matrix, row, column), ty);
        let new = b.select(b.equal(row, column), ty.number(1.0), b.mul(old, b.mul(b.mul(of_column, factor), of_row)));
        for to in [matrix, copy] {
            b.store(b.less(row, pitch), self.element(b, to, row, column), &[new]);
        }
        builder.finish(pitch.div_ceil(THREADS) * pitch, THREADS, 0, 0)
    }

    /// Writes one panel of the Cholesky factor. The parameters are the addresses of what is left of the matrix and of
    /// the factor, and the panel's first column. If the matrix is not positive definite, a diagonal element is NaN.
    ///
    /// A warp takes a square of the panel, with a row in each lane. It needs the factor of the square on the diagonal,
    /// and works that out itself rather than wait for another launch.
    pub fn panel(&self) -> Module {
        let (builder, ty, width) = (Builder::new(self.target), self.ty(), PANEL.min(self.dimension));
        let b = &builder;
        let (rest, factor, first) = (b.pointer(Space::ReadOnly), b.pointer(Space::Global), b.parameter(Type::U32));
        let (lane, top) = (b.thread(), b.mul(b.block(), PANEL));
        b.unless(b.less(top, first), || {
            let rows = [b.add(first, lane), b.add(top, lane)];
            let [mut diagonal, mut own] = rows.map(|row| {
                let load = |j| b.load_one(ALWAYS, self.element(b, rest, row, first).plus(j * self.column_bytes()), ty);
                (0..width).map(load).collect::<Vec<_>>()
            });
            for j in 0..width {
                let scale = b.div(ty.number(1.0), b.sqrt(b.shuffle("idx", diagonal[j], j, WARP)));
                (diagonal[j], own[j]) = (b.mul(diagonal[j], scale), b.mul(own[j], scale));
                for k in j + 1..width {
                    let other = b.neg(b.shuffle("idx", diagonal[j], k, WARP));
                    (diagonal[k], own[k]) = (b.mad(diagonal[j], other, diagonal[k]), b.mad(own[j], other, own[k]));
                }
                let at = self.element(b, factor, rows[1], first).plus(j * self.column_bytes());
                b.store(b.at_least(rows[1], b.add(first, j)), at, &[own[j]]);
            }
        });
        builder.finish(self.pitch() / PANEL, WARP, 0, 0)
    }

    /// Subtracts a finished panel's outer products from the squares to its right. It has the parameters of
    /// [`panel`](Self::panel).
    pub fn trailing_update(&self) -> Module {
        const COLUMNS: usize = 8;
        let (builder, ty, squares) = (Builder::new(self.target), self.ty(), self.pitch() / PANEL);
        let b = &builder;
        let (rest, factor, first) = (b.pointer(Space::Global), b.pointer(Space::ReadOnly), b.parameter(Type::U32));
        let (square, place) = (b.digits(b.block(), &[squares; 2]), b.digits(b.thread(), &[WARP, PANEL / COLUMNS]));
        let [top, left] = [0, 1].map(|side| b.mul(square[side], PANEL));
        b.unless(b.or(b.less(top, left), b.at_least(first, left)), || {
            let (row, column) = (b.add(top, place[0]), b.mad(place[1], COLUMNS, left));
            let at = |index: usize| self.element(b, rest, row, column).plus(index * self.column_bytes());
            let mut sums: Vec<_> = (0..COLUMNS).map(|index| b.load_one(ALWAYS, at(index), ty)).collect();
            for k in 0..PANEL {
                let [own, others] =
                    [row, column].map(|it| self.element(b, factor, it, first).plus(k * self.column_bytes()));
                let (own, others) =
                    (b.neg(b.load_one(ALWAYS, own, ty)), b.read(ALWAYS, others, self.scalar, COLUMNS, true));
                sums.iter_mut().zip(others).for_each(|(sum, other)| *sum = b.mad(own, other, *sum));
            }
            sums.iter().enumerate().for_each(|(index, &sum)| b.store(ALWAYS, at(index), &[sum]));
        });
        builder.finish(squares * squares, WARP * PANEL / COLUMNS, 0, 0)
    }

    /// `x = L⁻¹·x`, or `x = L⁻ᵀ·x`, in one block. The parameters are the addresses of `L` and of `x`.
    /// Read from its end, the transpose is lower-triangular again.
    pub fn solving(&self, transposed: bool) -> Module {
        let (builder, ty, pitch) = (Builder::new(self.target), self.ty(), self.pitch());
        let (b, threads, width) = (&builder, pitch.min(512), PANEL.min(self.dimension));
        let [size, column_bytes] = [ty.size(), self.column_bytes()].map(usize::cast_signed);
        let (mut factor, mut x, thread) = (b.pointer(Space::ReadOnly), b.pointer(Space::Global), b.thread());
        let (down, across, along) = if transposed { (-column_bytes, -size, -size) } else { (size, column_bytes, size) };
        if transposed {
            (factor, x) = (
                factor.plus((self.dimension as isize - 1) * (size + column_bytes)),
                x.plus((self.dimension as isize - 1) * size),
            );
        }
        b.repeat(Type::U32.integer(0), Type::U32.integer(pitch / PANEL), |panel| {
            let first = b.mul(panel, PANEL);
            let entry = |guard, row, j: usize| {
                b.load_one(guard, b.index(b.index(factor, row, down), first, across).plus(j as isize * across), ty)
            };
            b.unless(b.at_least(thread, WARP), || {
                let row = b.add(first, thread);
                let inside = b.less(row, self.dimension);
                let entries: Vec<_> =
                    (0..width).map(|j| entry(b.and(inside, b.less(Type::U32.integer(j), thread)), row, j)).collect();
                let pivot = b.load_one(inside, b.index(factor, row, down + across), ty);
                let scale = b.select(inside, b.div(ty.number(1.0), pivot), 0.0);
                let mut own = b.load_one(inside, b.index(x, row, along), ty);
                for (j, entry) in entries.into_iter().enumerate() {
                    own = b.mad(b.neg(entry), b.shuffle("idx", b.mul(own, scale), j, WARP), own);
                }
                b.store(inside, b.index(x, row, along), &[b.mul(own, scale)]);
            });
            b.barrier();
            let below = b.add(first, PANEL);
            b.unless(b.at_least(below, self.dimension), || {
                let rounds = b.div(b.sub(Type::U32.integer(self.dimension + threads - 1), below), threads);
                b.repeat(Type::U32.integer(0), rounds, |round| {
                    let row = b.add(b.mad(round, threads, below), thread);
                    let (inside, at) = (b.less(row, self.dimension), b.index(x, row, along));
                    let solved = |j: usize| b.load_one(ALWAYS, b.index(x, first, along).plus(j as isize * along), ty);
                    let own = (0..width)
                        .fold(b.load_one(inside, at, ty), |own, j| b.mad(b.neg(entry(inside, row, j)), solved(j), own));
                    b.store(inside, at, &[own]);
                });
            });
            b.barrier();
        });
        builder.finish(1, threads, 0, 0)
    }
}
