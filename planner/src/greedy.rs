//! A good path for any number of operands, in near-linear time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Network;
use crate::count::Count;
use crate::network::Contraction;

/// How many other holders of a label a tensor is paired with. Without a limit, a label on `n` tensors makes `n²` pairs.
const PARTNERS: usize = 8;

/// Always joins the pair that scores lowest: the size of its result, less `reward` times the sizes of the two.
pub(crate) fn search(network: &Network, reward: f64) -> Vec<[usize; 2]> {
    let mut search = Search {
        contraction: Contraction::new(network),
        reward,
        sizes: Vec::new(),
        holders: vec![Vec::new(); network.extents().len()],
        pairs: BinaryHeap::new(),
    };
    network.terms.iter().for_each(|term| search.admit(network.size(term)));
    let mut path = Vec::new();
    while let Some(Reverse((_, _, pair))) = search.pairs.pop() {
        if pair.iter().all(|&tensor| search.sizes[tensor].is_some()) {
            pair.iter().for_each(|&tensor| search.sizes[tensor] = None);
            let size = search.contraction.join(pair).cost.written;
            search.admit(size);
            path.push(pair);
        }
    }
    join_smallest_first(&search.sizes, &mut path);
    path
}

struct Search<'a> {
    contraction: Contraction<'a>,
    reward: f64,
    /// Each tensor's size, until it is joined.
    sizes: Vec<Option<Count>>,
    /// The tensors that have each label. Joined ones are dropped as they are met.
    holders: Vec<Vec<usize>>,
    /// Score, products and tensors.
    pairs: BinaryHeap<Reverse<(i64, Count, [usize; 2])>>,
}

impl Search<'_> {
    /// Pairs the next tensor with its neighbours.
    fn admit(&mut self, size: Count) {
        let tensor = self.sizes.len();
        self.sizes.push(Some(size));
        let mut partners = Vec::new();
        for &label in &self.contraction.terms[tensor] {
            let holders = &mut self.holders[label];
            let (mut position, mut taken) = (holders.len(), 0);
            while position > 0 && taken < PARTNERS {
                position -= 1;
                if let Some(size) = self.sizes[holders[position]] {
                    partners.push((holders[position], size));
                    taken += 1;
                } else {
                    holders.remove(position);
                }
            }
            holders.push(tensor);
        }
        partners.sort_unstable();
        partners.dedup();
        for (partner, partner_size) in partners {
            let pair = [partner, tensor];
            let cost = self.contraction.cost(pair);
            // Leaving out steps that overflow keeps every term under 128 labels, and so the search linear.
            if cost.products != Count::OVERFLOW {
                let score = cost.written.0 as f64 - self.reward * (size + partner_size).0 as f64;
                self.pairs.push(Reverse((ordered(score), cost.products, pair)));
            }
        }
    }
}

/// An integer that sorts as the number does.
fn ordered(score: f64) -> i64 {
    let magnitude = score.abs().to_bits().cast_signed();
    if score < 0.0 { -magnitude } else { magnitude }
}

/// Joins what is left, which shares no label or is beyond counting.
fn join_smallest_first(sizes: &[Option<Count>], path: &mut Vec<[usize; 2]>) {
    let mut left: BinaryHeap<_> =
        sizes.iter().enumerate().filter_map(|(tensor, &size)| Some(Reverse((size?, tensor)))).collect();
    let mut result = sizes.len();
    while let (Some(Reverse(first)), Some(Reverse(second))) = (left.pop(), left.pop()) {
        path.push([first.1, second.1]);
        left.push(Reverse((first.0 * second.0, result)));
        result += 1;
    }
}
