//! Weighted recombination: all the sums over a ranked population, in one pass.

use super::Shape;
use crate::builder::{ALWAYS, Builder, Module, Space, Type};

const THREADS: usize = 128;

/// The points that a thread loads before it waits for any.
const UNROLLED: usize = 4;

impl Shape {
    /// The points that one thread sums. They are few enough for the blocks to fill the device.
    fn batch(&self) -> usize {
        let batches = (8 * self.target.processors).div_ceil(self.dimension.div_ceil(THREADS));
        self.points.div_ceil(batches).next_multiple_of(UNROLLED)
    }

    /// How many partial sums [`recombination`](Self::recombination) leaves to be added up.
    pub fn batches(&self) -> usize {
        self.points.div_ceil(self.batch())
    }

    /// The parameters are the addresses of `z`, `y`, each point's `|z|²`, its three weights `(w, m, d)`, a population `u`
    /// and the sums. Let `s` be `dimension / |z|²` where `w` is negative, and otherwise 1. It sets `u = m·s·y`, and for
    /// each batch the three vectors `Σ max(w, 0)·z`, `Σ max(w, 0)·y` and `Σ d·(s·z² - 1)`.
    pub fn recombination(&self) -> Module {
        let (builder, ty, n) = (Builder::new(self.target), self.ty(), self.dimension);
        let (b, size, strips) = (&builder, ty.size(), n.div_ceil(THREADS));
        let [z, y, norms, weights] = [(); 4].map(|()| b.pointer(Space::ReadOnly));
        let [weighted, out] = [(); 2].map(|()| b.pointer(Space::Global));
        let place = b.digits(b.block(), &[strips, self.batches()]);
        let (coordinate, first) = (b.mad(place[0], THREADS, b.thread()), b.mul(place[1], self.batch()));
        let [z, y, weighted, out] = [z, y, weighted, out].map(|address| b.index(address, coordinate, size));
        let sums = [(); 3].map(|()| b.variable(ty.number(0.0)));
        b.repeat(Type::U32.integer(0), Type::U32.integer(self.batch() / UNROLLED), |round| {
            let loaded = std::array::from_fn::<_, UNROLLED, _>(|index| {
                let point = b.add(b.mad(round, UNROLLED, first), index);
                let exists = if self.points.is_multiple_of(self.batch()) { ALWAYS } else { b.less(point, self.points) };
                let inside = b.and(exists, b.less(coordinate, n));
                let [z, y] = [z, y].map(|population| b.load_one(inside, b.index(population, point, n * size), ty));
                let weights = b.read(exists, b.index(weights, point, 3 * size), self.scalar, 3, false);
                (point, inside, z, y, b.load_one(exists, b.index(norms, point, size), ty), weights)
            });
            for (point, inside, z, y, norm, weights) in loaded {
                let shortened = b.div(ty.number(n as f64), b.max(norm, 1e-30));
                let (scale, gain) = (b.select(b.less(weights[0], 0.0), shortened, 1.0), b.max(weights[0], 0.0));
                b.store(inside, b.index(weighted, point, n * size), &[b.mul(b.mul(weights[1], scale), y)]);
                b.accumulate(sums[0], gain, z);
                b.accumulate(sums[1], gain, y);
                b.accumulate(sums[2], weights[2], b.mad(b.mul(z, z), scale, -1.0));
            }
        });
        for (index, sum) in sums.into_iter().enumerate() {
            b.store(b.less(coordinate, n), b.index(out, place[1], 3 * n * size).plus(index * n * size), &[sum]);
        }
        builder.finish(strips * self.batches(), THREADS, 0, 0)
    }
}
