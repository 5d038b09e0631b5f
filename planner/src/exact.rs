//! The cheapest path, by dynamic programming over the subsets of the operands.
//!
//! A macro runs this unoptimised, so the inner loop uses plain integers and no iterators.

use std::collections::BTreeMap;

use crate::Network;
use crate::count::{Cost, Count};

/// The most operands for which the path is sure to have the fewest products.
pub const MAX_EXACT_OPERANDS: usize = 12;

/// A set of operands, one bit for each.
type Set = usize;

/// The labels that the same operands have, and that are all kept or all summed, as one.
struct Bond {
    holders: Set,
    kept: bool,
    extent: Count,
}

/// The best way found to contract a set into one tensor.
#[derive(Clone, Copy)]
struct Best {
    cost: Cost,
    /// One side of the last step.
    part: Set,
}

/// The cheapest path, given that one with `bound` products exists. `None` if every path overflows.
pub(crate) fn search(network: &Network, bound: Count) -> Option<Vec<[usize; 2]>> {
    let bonds = bonds(network);
    let all: Set = (1 << network.operands()) - 1;
    let mut best = vec![Best { cost: Cost::OVERFLOW, part: 0 }; all + 1];
    let mut closed = Vec::new();
    for set in 1..=all {
        if set.is_power_of_two() {
            best[set].cost = Cost::ZERO;
            continue;
        }
        let mut size = Count::ONE;
        closed.clear();
        for bond in &bonds {
            if !bond.kept && bond.holders & !set == 0 {
                closed.push(bond);
            } else if bond.holders & set != 0 {
                size = size * bond.extent;
            }
        }
        if size <= bound && size != Count::OVERFLOW {
            best[set] = best_split(set, size, &closed, &best, bound);
        }
    }
    (best[all].part != 0).then(|| {
        let mut path = Vec::new();
        unfold(all, &best, network.operands(), &mut path);
        path
    })
}

/// Tries every way to part `set` in two. Its result has `size` elements, and the `closed` bonds are summed within it.
fn best_split(set: Set, size: Count, closed: &[&Bond], best: &[Best], bound: Count) -> Best {
    let mut found = Best { cost: Cost::OVERFLOW, part: 0 };
    // A step has at least as many products as its result has elements; this is what that leaves for the parts.
    let mut allowance = bound.0.min(u128::MAX - 1) - size.0;
    let highest = 1 << set.ilog2();
    let others = set ^ highest;
    let mut next = others;
    while next != 0 {
        let (part, rest) = (next, set ^ next);
        next = (next - 1) & others;
        let (left, right) = (best[part].cost.products.0, best[rest].cost.products.0);
        if left > allowance || right > allowance - left {
            continue;
        }
        let mut products = size;
        for bond in closed {
            if bond.holders & part != 0 && bond.holders & rest != 0 {
                products = products * bond.extent;
            }
        }
        let cost = best[part].cost + best[rest].cost + Cost { products, written: size };
        if cost.products.0 - size.0 <= allowance && cost < found.cost {
            found = Best { cost, part };
            allowance = cost.products.0 - size.0;
        }
    }
    found
}

fn bonds(network: &Network) -> Vec<Bond> {
    let mut holders: Vec<Set> = vec![0; network.extents().len()];
    for (operand, term) in network.terms.iter().enumerate() {
        term.iter().for_each(|&label| holders[label] |= 1 << operand);
    }
    let mut extents = BTreeMap::new();
    for (label, &holders) in holders.iter().enumerate().filter(|&(_, &holders)| holders != 0) {
        let extent = extents.entry((holders, network.output().contains(&label))).or_insert(Count::ONE);
        *extent = *extent * Count::factor(network.extents()[label]);
    }
    extents.into_iter().map(|((holders, kept), extent)| Bond { holders, kept, extent }).collect()
}

/// Appends the steps that contract `set`, and returns the number of their result.
fn unfold(set: Set, best: &[Best], operands: usize, path: &mut Vec<[usize; 2]>) -> usize {
    if set.is_power_of_two() {
        return set.ilog2() as usize;
    }
    let pair = [best[set].part, set ^ best[set].part].map(|part| unfold(part, best, operands, path));
    path.push(pair);
    operands + path.len() - 1
}
