//! The distinct measured sizes, numbered as they first came.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

#[derive(Clone, Default)]
pub(super) struct Sizes {
    /// How many sizes a problem has, if there is any row.
    pub(super) rank: Option<usize>,
    /// By their hash, or if other sizes have that, by the next free one. So the sizes themselves are held only once.
    numbers: FxHashMap<u64, usize>,
    flat: Vec<usize>,
}

impl Sizes {
    pub(super) fn len(&self) -> usize {
        self.numbers.len()
    }

    #[inline]
    pub(super) fn get(&self, number: usize) -> &[usize] {
        let rank = self.rank.unwrap_or(0);
        &self.flat[number * rank..][..rank]
    }

    #[inline]
    pub(super) fn fit(&self, sizes: &[usize]) -> bool {
        self.rank.is_none_or(|rank| rank == sizes.len())
    }

    /// Their number, or else the key that they would get.
    #[inline]
    pub(super) fn find(&self, sizes: &[usize]) -> Result<usize, u64> {
        let mut key = FxBuildHasher.hash_one(sizes);
        loop {
            match *self.numbers.get(&key).ok_or(key)? {
                number if self.get(number) == sizes => return Ok(number),
                _ => key = key.wrapping_add(1),
            }
        }
    }

    /// Their number, which is new if they are.
    pub(super) fn add(&mut self, sizes: &[usize]) -> usize {
        self.find(sizes).unwrap_or_else(|key| {
            self.numbers.insert(key, self.len());
            self.flat.extend_from_slice(sizes);
            self.len() - 1
        })
    }
}
