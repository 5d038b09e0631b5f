//! Which thread of a block takes which elements of a box.

use crate::builder::{ALWAYS, Address, Builder, Type, Value};
use crate::problem::{Problem, common_power_of_two, even_part};

/// Along each axis a thread has a run of neighbours, then come the other threads, and then the pattern repeats. So a
/// thread's elements lie at constant distances from its first, and one register addresses them all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spread {
    pub(crate) runs: Vec<usize>,
    /// The axis and the radix of each digit of a thread's number, from the lowest.
    pub(crate) digits: Vec<(usize, usize)>,
    pub(crate) repeats: Vec<usize>,
}

/// An element of a thread, as its distance from the thread's first along each axis.
pub(crate) type Point = Vec<usize>;

impl Spread {
    /// One thread with one element.
    pub(crate) fn new(dims: usize) -> Self {
        Self { runs: vec![1; dims], digits: Vec::new(), repeats: vec![1; dims] }
    }

    /// For copying a tensor's box with coalesced accesses: vectors of at most `width` elements, and at most `abreast`
    /// threads along the fastest axis.
    pub(crate) fn copying(problem: &Problem, tensor: usize, mut threads: usize, width: usize, abreast: usize) -> Self {
        let mut spread = Self::new(problem.dims.len());
        if let Some((dim, most)) = problem.vector(tensor) {
            spread.runs[dim] = common_power_of_two([most, width, problem.dims[dim].block]);
        }
        for (place, dim) in problem.axes_of(tensor).into_iter().enumerate() {
            let units = problem.dims[dim].block / spread.runs[dim];
            let radix = even_part(units, if place == 0 { threads.min(abreast) } else { threads });
            spread.digits.push((dim, radix));
            (spread.repeats[dim], threads) = (units.div_ceil(radix), threads / radix);
        }
        spread
    }

    pub(crate) fn threads(&self) -> usize {
        self.digits.iter().map(|&(_, radix)| radix).product()
    }

    pub(crate) fn threads_along(&self, dim: usize) -> usize {
        self.digits.iter().filter(|digit| digit.0 == dim).map(|&(_, radix)| radix).product()
    }

    /// The elements of a thread along an axis.
    pub(crate) fn own(&self, dim: usize) -> usize {
        self.runs[dim] * self.repeats[dim]
    }

    /// The elements of all threads along an axis.
    pub(crate) fn span(&self, dim: usize) -> usize {
        self.own(dim) * self.threads_along(dim)
    }

    /// The axis and the length of the vectors in which a thread can reach its part of a tensor.
    pub(crate) fn vector(&self, problem: &Problem, tensor: usize) -> Option<(usize, usize)> {
        let (dim, most) = problem.vector(tensor)?;
        Some((dim, most.min(self.runs[dim])))
    }

    /// A thread's elements along some axes, the first axis fastest, in groups that form a vector.
    pub(crate) fn points(&self, axes: &[usize], vector: Option<(usize, usize)>) -> Vec<Vec<Point>> {
        let (along, width) = vector.unwrap_or((usize::MAX, 1));
        let moved = |point: &Point, dim: usize, distance: usize| {
            let mut point = point.clone();
            point[dim] += distance;
            point
        };
        let mut firsts = vec![vec![0; self.runs.len()]];
        for &dim in axes {
            let (run, period) = (self.runs[dim], self.runs[dim] * self.threads_along(dim));
            let owned = (0..self.own(dim)).step_by(if dim == along { width } else { 1 });
            let distances = owned.map(|index| index / run * period + index % run);
            firsts = distances.flat_map(|it| firsts.iter().map(move |point| moved(point, dim, it))).collect();
        }
        let group = |first: Point| {
            let others: Vec<_> = (1..width).map(|distance| moved(&first, along, distance)).collect();
            std::iter::once(first).chain(others).collect()
        };
        firsts.into_iter().map(group).collect()
    }
}

/// A thread's place in a spread.
pub(crate) struct Seat<'a> {
    pub(crate) spread: &'a Spread,
    /// Of its first element, along each axis.
    pub(crate) coordinates: Vec<Value>,
    /// Whether the spread has a place for it.
    pub(crate) taken: Value,
}

impl<'a> Seat<'a> {
    /// For a thread of a block of so many.
    pub(crate) fn new(b: &Builder, spread: &'a Spread, thread: Value, threads: usize) -> Self {
        let (mut coordinates, mut scales) = (vec![Type::U32.integer(0); spread.runs.len()], spread.runs.clone());
        let radices: Vec<_> = spread.digits.iter().map(|&(_, radix)| radix).collect();
        for (digit, &(dim, radix)) in b.digits(thread, &radices).into_iter().zip(&spread.digits) {
            coordinates[dim] = b.mad(digit, scales[dim], coordinates[dim]);
            scales[dim] *= radix;
        }
        let taken = if spread.threads() == threads { ALWAYS } else { b.less(thread, spread.threads()) };
        Self { spread, coordinates, taken }
    }

    /// Its first element, in a box that begins at `corner` and has these bytes between the indices of each axis.
    pub(crate) fn first(&self, b: &Builder, corner: Address, pitches: &[isize]) -> Address {
        self.coordinates.iter().zip(pitches).fold(corner, |address, (&index, &pitch)| b.index(address, index, pitch))
    }

    /// Whether an element lies within the limits of some axes.
    pub(crate) fn within(&self, b: &Builder, point: &Point, axes: &[usize], limits: &[Limit]) -> Value {
        axes.iter().fold(ALWAYS, |all, &dim| {
            let farthest = (self.spread.threads_along(dim) - 1) * self.spread.runs[dim] + point[dim];
            if farthest < limits[dim].least {
                return all;
            }
            b.and(all, b.less(b.add(self.coordinates[dim], point[dim]), limits[dim].value))
        })
    }
}

/// How much of a box lies inside the tensor along an axis.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) value: Value,
    /// What it is at least. Nothing nearer needs a check.
    pub(crate) least: usize,
}

impl Limit {
    pub(crate) fn constant(limit: usize) -> Self {
        Self { value: Type::U32.integer(limit), least: limit }
    }
}

/// The bytes from a thread's first element to another.
pub(crate) fn distance(point: &Point, pitches: &[isize]) -> isize {
    point.iter().zip(pitches).map(|(&index, pitch)| index as isize * pitch).sum()
}
