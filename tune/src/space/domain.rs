//! A space without the user's type: its axes, and which points are feasible.

use rand::RngExt;
use rustc_hash::FxHashSet;

use super::Axis;
use super::listing::{Listing, MAX_LISTED};
use crate::Rng;

/// One coordinate for each [`Axis`].
pub(crate) type Point = Vec<f64>;

/// Tests the conditions that are due once so many of the tied axes are bound.
pub(super) type Holds = dyn Fn(usize, &[f64]) -> bool + Send + Sync;

/// The most values that are tried in one attempt to draw a point of a space that is not listed.
pub(super) const MAX_DRAWS: usize = 2_000_000;

/// A point in a form that can be hashed.
pub(crate) fn key_of(point: &[f64]) -> Vec<u64> {
    // Whole numbers differ only in their high bits, which the hash should not be left to spread.
    point.iter().map(|coordinate| (coordinate + 0.0).to_bits().swap_bytes()).collect()
}

#[derive(Default)]
pub(crate) struct PointSet(FxHashSet<Vec<u64>>);

impl PointSet {
    /// Whether it is new.
    pub(crate) fn insert(&mut self, point: &[f64]) -> bool {
        self.0.insert(key_of(point))
    }

    pub(crate) fn contains(&self, point: &[f64]) -> bool {
        self.0.contains(&key_of(point))
    }
}

pub(crate) struct Domain {
    pub(crate) axes: Vec<Axis>,
    /// The axes that conditions read, in the order in which they are bound; and the others.
    pub(super) tied: Vec<usize>,
    pub(super) free: Vec<usize>,
    pub(super) listing: Option<Listing>,
    pub(super) holds: Box<Holds>,
    /// The conditions as they were written.
    pub(crate) conditions: String,
}

impl Domain {
    /// Axes without conditions, and of no known size.
    pub(crate) fn unlisted(axes: Vec<Axis>) -> Self {
        let free = (0..axes.len()).collect();
        Self { axes, tied: Vec::new(), free, listing: None, holds: Box::new(|_, _| true), conditions: String::new() }
    }

    /// How many points there are, if they are listed and that fits a `u64`.
    fn size(&self) -> Option<u64> {
        self.combinations().filter(|&size| size < u64::MAX && self.axes.iter().all(|axis| axis.count().is_some()))
    }

    /// How many points there are, if they are listed, taking a continuous axis for one value. It stops at `u64::MAX`.
    pub(crate) fn combinations(&self) -> Option<u64> {
        let counts = self.free.iter().filter_map(|&axis| self.axes[axis].count());
        Some(counts.fold(self.listing.as_ref()?.len() as u64, |all, count| all.saturating_mul(count as u64)))
    }

    pub(crate) fn count(&self) -> Option<u64> {
        self.size().filter(|&count| count <= MAX_LISTED as u64)
    }

    /// The point with a number below the [`count`](Self::count).
    pub(crate) fn nth(&self, mut index: u64) -> Point {
        let mut point = vec![0.0; self.axes.len()];
        for &axis in self.free.iter().rev() {
            let count = self.axes[axis].labels.len() as u64;
            (point[axis], index) = ((index % count) as f64, index / count);
        }
        self.listing.iter().for_each(|listing| listing.read(index as usize, &mut point));
        point
    }

    /// Whether the conditions hold for a point whose coordinates are all on their axes.
    pub(crate) fn is_feasible(&self, point: &[f64]) -> bool {
        (0..=self.tied.len()).all(|depth| (self.holds)(depth, point))
    }

    pub(crate) fn contains(&self, point: &[f64]) -> bool {
        point.len() == self.axes.len()
            && self.axes.iter().zip(point).all(|(axis, &it)| axis.allows(it))
            && self.is_feasible(point)
    }

    /// A random feasible point, unless the `draws` run out first.
    pub(crate) fn draw(&self, rng: &mut Rng, draws: &mut usize) -> Option<Point> {
        let Some(listing) = &self.listing else { return self.draw_with(None, rng, draws) };
        *draws = draws.checked_sub(1)?;
        let mut point = vec![0.0; self.axes.len()];
        self.free.iter().for_each(|&axis| point[axis] = self.axes[axis].draw(rng));
        listing.read(rng.random_range(0..listing.len()), &mut point);
        Some(point)
    }

    /// Binds the tied axes in order, drawing one again a few times before starting over. One may be `fixed`.
    pub(super) fn draw_with(&self, fixed: Option<(usize, f64)>, rng: &mut Rng, draws: &mut usize) -> Option<Point> {
        const TRIES: usize = 16;
        let draw = |axis: usize, rng: &mut Rng| {
            fixed.filter(|it| it.0 == axis).map_or_else(|| self.axes[axis].draw(rng), |it| it.1)
        };
        let mut point: Point = (0..self.axes.len()).map(|axis| draw(axis, rng)).collect();
        let (mut depth, mut tries) = (0, 0);
        (self.holds)(0, &point).then_some(())?;
        while let Some(&axis) = self.tied.get(depth) {
            *draws = draws.checked_sub(1)?;
            point[axis] = draw(axis, rng);
            (depth, tries) = match (self.holds)(depth + 1, &point) {
                true => (depth + 1, 0),
                false if tries < TRIES => (depth, tries + 1),
                false => (0, 0),
            };
        }
        Some(point)
    }

    /// A random feasible point that is not `taken`. For a listed space, `None` means that there is none.
    pub(crate) fn fresh(&self, taken: &PointSet, rng: &mut Rng) -> Option<Point> {
        self.fresh_within(taken, rng, &mut { MAX_DRAWS })
    }

    /// As [`fresh`](Self::fresh), with so many `draws`.
    pub(super) fn fresh_within(&self, taken: &PointSet, rng: &mut Rng, draws: &mut usize) -> Option<Point> {
        const ATTEMPTS: usize = 1000;
        let drawn = (0..ATTEMPTS).map_while(|_| self.draw(rng, draws)).find(|point| !taken.contains(point));
        drawn.or_else(|| {
            let size = self.size()?;
            let first = rng.random_range(0..size);
            (first..size).chain(0..first).map(|index| self.nth(index)).find(|point| !taken.contains(point))
        })
    }

    /// `name = value` for each axis that has more than one.
    pub(crate) fn describe(&self, point: &[f64]) -> String {
        let single = self.count() == Some(1) || self.axes.iter().all(|axis| axis.count() == Some(1));
        let shown = self.axes.iter().zip(point).filter(|(axis, _)| axis.count() != Some(1) || single);
        shown.map(|(axis, &it)| format!("{} = {}", axis.name, axis.label(it))).collect::<Vec<_>>().join(", ")
    }
}
