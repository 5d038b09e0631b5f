//! Many short lists in one allocation.

use std::ops::Index;

pub(super) struct Lists {
    bounds: Vec<usize>,
    items: Vec<usize>,
}

impl Lists {
    pub(super) fn new() -> Self {
        Self { bounds: vec![0], items: Vec::new() }
    }

    /// For each of `count` items, the numbers of the `lists` that have it.
    pub(super) fn transposed<'a>(lists: impl Iterator<Item = &'a [usize]> + Clone, count: usize) -> Self {
        let mut bounds = vec![0; count + 2];
        lists.clone().flatten().for_each(|&item| bounds[item + 2] += 1);
        (1..bounds.len()).for_each(|item| bounds[item] += bounds[item - 1]);
        let mut items = vec![0; bounds[count + 1]];
        for (number, list) in lists.enumerate() {
            for &item in list {
                items[bounds[item + 1]] = number;
                bounds[item + 1] += 1;
            }
        }
        bounds.pop();
        Self { bounds, items }
    }

    pub(super) fn push(&mut self, list: &[usize]) {
        self.items.extend_from_slice(list);
        self.bounds.push(self.items.len());
    }

    pub(super) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The length of all lists together.
    pub(super) fn total(&self) -> usize {
        self.items.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[usize]> + Clone {
        (0..self.len()).map(|list| &self[list])
    }
}

impl Index<usize> for Lists {
    type Output = [usize];

    fn index(&self, list: usize) -> &[usize] {
        &self.items[self.bounds[list]..self.bounds[list + 1]]
    }
}
