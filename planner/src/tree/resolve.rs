//! Exact re-solving of a tree's parts, which also finds what takes many rotations at once.

use std::collections::BTreeMap;

use super::Tree;
use crate::count::Count;
use crate::effort::Effort;
use crate::exact::{self, Bond};

/// How many tensors a part joins.
const INPUTS: usize = 8;

impl Tree {
    /// Re-solves the part below each step, the dearest first, until nothing improves or the effort reaches `until`.
    pub(crate) fn resolve(&mut self, until: f64, effort: &mut Effort) {
        loop {
            let before = self.score();
            let mut tops: Vec<_> = (self.operands..self.nodes.len()).collect();
            tops.sort_by(|&a, &b| self.step_score(&self.nodes[b]).total_cmp(&self.step_score(&self.nodes[a])));
            for top in tops {
                if effort.used() >= until {
                    return;
                }
                self.resolve_part(top, effort);
            }
            if self.score() > before * (1.0 - 1e-9) {
                return;
            }
        }
    }

    fn resolve_part(&mut self, top: usize, effort: &mut Effort) {
        let (inputs, mut inner) = self.part(top);
        let mut holders = BTreeMap::new();
        for (position, &input) in inputs.iter().enumerate() {
            self.nodes[input].legs.iter().for_each(|bit| *holders.entry(bit).or_insert(0) |= 1 << position);
        }
        let bond = |(&bit, &holders): (&usize, &usize)| Bond {
            holders,
            kept: self.nodes[top].legs.has(bit),
            extent: Count(self.extents[bit] as u128),
        };
        let bonds: Vec<_> = holders.iter().map(bond).collect();
        effort.spend(10 + bonds.len());
        let score: f64 = inner.iter().map(|&node| self.step_score(&self.nodes[node])).sum();
        let bound = Count((score * (1.0 + 1e-9)) as u128);
        let spend = |work| {
            effort.spend(work);
            true
        };
        let Some(steps) = exact::solve(&bonds, inputs.len(), self.charge, bound, spend) else { return };

        let mut made: Vec<_> = inputs.iter().enumerate().map(|(position, &node)| (node, 1 << position)).collect();
        for pair in steps {
            let (node, set) = (inner.pop().expect("a step for each"), made[pair[0]].1 | made[pair[1]].1);
            let open = |bond: &Bond| bond.holders & set != 0 && (bond.kept || bond.holders & !set != 0);
            self.nodes[node].legs = holders.keys().zip(&bonds).filter(|it| open(it.1)).map(|it| *it.0).collect();
            self.adopt(node, pair.map(|tensor| made[tensor].0));
            self.measure(node);
            made.push((node, set));
        }
    }

    /// The inputs and the steps of the part that grows down from `top` through the dearest steps. `top` is first.
    fn part(&self, top: usize) -> (Vec<usize>, Vec<usize>) {
        let (mut inputs, mut inner) = (vec![top], Vec::new());
        while inputs.len() < INPUTS {
            let score = |position: usize| self.step_score(&self.nodes[inputs[position]]);
            let steps = (0..inputs.len()).filter(|&position| inputs[position] >= self.operands);
            let Some(dearest) = steps.max_by(|&a, &b| score(a).total_cmp(&score(b))) else { break };
            let node = inputs.swap_remove(dearest);
            inputs.extend(self.children(node).into_iter().flatten());
            inner.push(node);
        }
        (inputs, inner)
    }
}
