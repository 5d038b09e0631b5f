//! The steps of many trees, and the best tree that can be put together from them.
//!
//! Where two trees have an intermediate of the same operands, either's way of making it fits either's way of using it.
//! So an improvement in one place is kept even if the tree that has it is worse elsewhere.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};

use super::{Tree, post_order};
use crate::effort::Effort;
use crate::random::Random;

/// A set of operands: the sum of their random keys. Its lowest 32 bits count them.
type Key = u128;

/// Keys are random already.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.as_chunks().0.iter().fold(0, |hash, &word| hash ^ u64::from_ne_bytes(word));
    }
}

/// A step, between numbered sets.
#[derive(Clone, Copy)]
struct Split {
    operands: u32,
    whole: u32,
    parts: [u32; 2],
    score: f64,
}

pub(crate) struct Archive {
    keys: Vec<Key>,
    /// In a network with no output, a tree costs the same wherever its root is, but for the last step. So trees are
    /// stored as if this operand came last, and then have more sets in common.
    anchor: Option<usize>,
    /// The operands come first.
    numbers: HashMap<Key, u32, BuildHasherDefault<KeyHasher>>,
    known: HashSet<Key, BuildHasherDefault<KeyHasher>>,
    splits: Vec<Split>,
}

impl Archive {
    /// An empty archive for trees of the same network as `tree`.
    pub(crate) fn new(tree: &Tree) -> Self {
        let mut random = Random::new(0, 0);
        let key = |_| Key::from(random.bits()) << 64 | Key::from(random.bits() << 32) | 1;
        let keys: Vec<_> = (0..tree.operands).map(key).collect();
        let smallest = (0..tree.operands).min_by(|&a, &b| tree.nodes[a].size.total_cmp(&tree.nodes[b].size));
        let anchor = smallest.filter(|_| tree.nodes[tree.root()].size == 1.0);
        let numbers = keys.iter().copied().zip(0..).collect();
        Self { keys, anchor, numbers, known: HashSet::default(), splits: Vec::new() }
    }

    /// Adds the steps of a tree that has no slices.
    pub(crate) fn add(&mut self, tree: &Tree, effort: &mut Effort) {
        let (all, before) = (self.all(), self.splits.len());
        let mut keys = self.keys.clone();
        keys.resize(tree.nodes.len(), 0);
        let mut anchored = self.anchor;
        for node in tree.order() {
            let [left, right] = tree.nodes[node].children.map(|child| child as usize);
            keys[node] = keys[left].wrapping_add(keys[right]);
            let (mut parts, mut result) = ([keys[left], keys[right]], node);
            if let Some(below) = anchored.filter(|&it| it == left || it == right) {
                (parts, result) = ([keys[left ^ right ^ below], all.wrapping_sub(keys[node])], below);
                anchored = Some(node);
            }
            if parts[1] != 0 && self.known.insert(parts[0].wrapping_mul(parts[1]) ^ parts[0].min(parts[1])) {
                let whole = parts[0].wrapping_add(parts[1]);
                let score = tree.nodes[node].products + tree.charge.of(tree.nodes[result].size);
                let (operands, whole, parts) = (whole as u32, self.number(whole), parts.map(|it| self.number(it)));
                self.splits.push(Split { operands, whole, parts, score });
            }
        }
        effort.spend(tree.operands + 4 * (self.splits.len() - before));
    }

    fn all(&self) -> Key {
        self.keys.iter().fold(0, |sum, &key| sum.wrapping_add(key))
    }

    fn number(&mut self, key: Key) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry(key).or_insert(next)
    }

    /// The steps of the best tree, once one has been added.
    pub(crate) fn best(&mut self, effort: &mut Effort) -> Vec<[usize; 2]> {
        effort.spend(self.splits.len() / 2);
        let operands = self.keys.len();
        self.splits.sort_by_key(|split| split.operands);
        let mut best = vec![(0.0, [0; 2]); operands];
        best.resize(self.numbers.len(), (f64::INFINITY, [0; 2]));
        for split in &self.splits {
            let score = split.score + best[split.parts[0] as usize].0 + best[split.parts[1] as usize].0;
            if score < best[split.whole as usize].0 {
                best[split.whole as usize] = (score, split.parts);
            }
        }
        let parts = |set: usize| (set >= operands).then(|| best[set].1.map(|part| part as usize));
        let top = self.all().wrapping_sub(self.anchor.map_or(0, |anchor| self.keys[anchor]));
        let (mut steps, mut results) = (Vec::with_capacity(operands), Vec::new());
        for set in post_order(self.numbers[&top] as usize, parts) {
            if set >= operands {
                steps.push([results.pop(), results.pop()].map(|part| part.expect("the parts come first")));
            }
            results.push(if set >= operands { operands + steps.len() - 1 } else { set });
        }
        steps.extend(self.anchor.map(|anchor| [results[0], anchor]));
        steps
    }
}
