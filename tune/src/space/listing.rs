//! The feasible combinations of the axes that conditions tie together. The other axes combine freely with them.

use super::Axis;

/// The most combinations that are listed, and the most that are tested to find them.
pub(super) const MAX_LISTED: usize = 10_000_000;
const MAX_VISITED: u64 = 1_000_000_000;

/// After so many tests, the rest are counted ahead, so that a space that needs too many is given up early.
const PATIENCE: u64 = 1 << 22;

/// Where an axis's value number lies in a row's words.
#[derive(Clone, Copy)]
struct Field {
    axis: usize,
    count: usize,
    word: usize,
    shift: u32,
}

/// Rows of value numbers, packed into bits.
pub(super) struct Listing {
    fields: Vec<Field>,
    words: usize,
    bits: Vec<u64>,
}

impl Listing {
    /// With no rows yet. `None` if one of the `tied` axes is continuous.
    pub(super) fn new(axes: &[Axis], tied: &[usize]) -> Option<Self> {
        let (mut word, mut used) = (0, 0);
        let field = |&axis: &usize| {
            let count = axes[axis].count()?;
            let width = count.next_power_of_two().ilog2();
            if used + width >= u64::BITS {
                (word, used) = (word + 1, 0);
            }
            used += width;
            Some(Field { axis, count, word, shift: used - width })
        };
        let fields = tied.iter().map(field).collect::<Option<_>>()?;
        Some(Self { fields, words: word + 1, bits: Vec::new() })
    }

    pub(super) fn len(&self) -> usize {
        self.bits.len() / self.words
    }

    pub(super) fn push(&mut self, point: &[f64]) {
        let start = self.bits.len();
        self.bits.resize(start + self.words, 0);
        self.fields.iter().for_each(|it| self.bits[start + it.word] |= (point[it.axis] as u64) << it.shift);
    }

    /// A row's axes, each with its value number.
    #[inline]
    pub(super) fn row(&self, row: usize) -> impl Iterator<Item = (usize, usize)> {
        let bits = &self.bits[row * self.words..][..self.words];
        self.fields
            .iter()
            .map(|it| (it.axis, (bits[it.word] >> it.shift) as usize & (it.count.next_power_of_two() - 1)))
    }

    /// Writes a row's coordinates into a point.
    pub(super) fn read(&self, row: usize, point: &mut [f64]) {
        self.row(row).for_each(|(axis, value)| point[axis] = value as f64);
    }

    /// The tests that listing takes if no condition ever fails.
    fn most_visits(&self) -> u64 {
        self.fields.iter().rev().fold(0, |inner: u64, it| inner.saturating_add(1).saturating_mul(it.count as u64))
    }

    /// Lists the rows in nested loops, one for each tied axis. `holds(depth, point)` tests the conditions that are due
    /// once so many are bound. It gives `None` past the limits.
    pub(super) fn filled(self, axes: usize, holds: &impl Fn(usize, &[f64]) -> bool) -> Option<Self> {
        let mut loops = Loops { point: vec![0.0; axes], key: vec![0; self.words], visited: 0, listing: self, holds };
        if holds(0, &loops.point) {
            if loops.listing.fields.is_empty() { loops.listing.bits.push(0) } else { loops.bind(0)? }
        }
        Some(loops.listing)
    }
}

struct Loops<'a, F> {
    listing: Listing,
    holds: &'a F,
    point: Vec<f64>,
    /// The row for the point.
    key: Vec<u64>,
    visited: u64,
}

impl<F: Fn(usize, &[f64]) -> bool> Loops<'_, F> {
    fn bind(&mut self, depth: usize) -> Option<()> {
        let Field { axis, count, word, shift } = self.listing.fields[depth];
        let (outer, innermost) = (self.key[word], depth + 1 == self.listing.fields.len());
        self.visited += count as u64;
        if (PATIENCE..PATIENCE + count as u64).contains(&self.visited) && self.listing.most_visits() > MAX_VISITED {
            self.count_ahead(0, &mut self.point.clone(), &mut { MAX_VISITED })?;
        }
        for value in 0..count as u32 {
            self.point[axis] = value.into();
            if (self.holds)(depth + 1, &self.point) {
                self.key[word] = outer | u64::from(value) << shift;
                if innermost {
                    self.key.iter().for_each(|&word| self.listing.bits.push(word))
                } else {
                    self.bind(depth + 1)?
                }
            }
        }
        self.key[word] = outer;
        (self.listing.bits.len() <= MAX_LISTED * self.listing.words).then_some(())
    }

    /// Takes the tests of the loops from `depth` on from those that are `left`, without running the innermost.
    #[cold]
    fn count_ahead(&self, depth: usize, point: &mut [f64], left: &mut u64) -> Option<()> {
        let Field { axis, count, .. } = self.listing.fields[depth];
        *left = left.checked_sub(count as u64)?;
        for value in (0..count).take_while(|_| depth + 1 < self.listing.fields.len()) {
            point[axis] = value as f64;
            if (self.holds)(depth + 1, point) {
                self.count_ahead(depth + 1, point, left)?;
            }
        }
        Some(())
    }
}
