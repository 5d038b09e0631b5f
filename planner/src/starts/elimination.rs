//! Variable elimination, as for graphical models: choose a label, join all that have it, and go on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::count::Count;
use crate::effort::Effort;
use crate::legs::Legs;
use crate::network::Contraction;
use crate::random::Random;
use crate::{Label, Network};

/// A label with more neighbours makes a step that cannot be counted.
const MAX_NEIGHBOURS: usize = 128;

/// `None` if the effort is too small for it, or if a step has more products than can be counted.
pub(super) fn search(network: &Network, effort: &mut Effort, random: &mut Random) -> Option<Vec<[usize; 2]>> {
    if network.terms.iter().map(|term| (term.len() * term.len()) as f64).sum::<f64>() > effort.work().min(1e7) {
        return None;
    }
    let order = least_fill(network, effort, random)?;
    let mut ranks = vec![order.len(); network.extents().len()];
    order.iter().enumerate().for_each(|(rank, &label)| ranks[label] = rank);

    // Each tensor waits for the first of its labels, and among those that wait for one the smallest are joined first.
    let entry = |term: &[Label], tensor: usize| {
        Reverse((term.iter().map(|&label| ranks[label]).min().unwrap_or(order.len()), network.size(term), tensor))
    };
    let mut waiting: BinaryHeap<_> = network.terms.iter().zip(0..).map(|(term, tensor)| entry(term, tensor)).collect();
    let (mut contraction, mut steps) = (Contraction::new(network), Vec::new());
    while let (Some(Reverse(first)), Some(Reverse(second))) = (waiting.pop(), waiting.pop()) {
        let step = Some(contraction.join([first.2, second.2])).filter(|step| step.cost.products != Count::OVERFLOW)?;
        waiting.push(entry(&step.labels, network.operands() + steps.len()));
        steps.push(step.operands);
    }
    effort.spend(20 * steps.len());
    Some(steps)
}

/// The summed labels, each time the one whose neighbours have about the fewest pairs that are not yet neighbours.
fn least_fill(network: &Network, effort: &mut Effort, random: &mut Random) -> Option<Vec<Label>> {
    let mut lists = vec![Vec::new(); network.extents().len()];
    network.terms.iter().for_each(|term| term.iter().for_each(|&label| lists[label].extend_from_slice(term)));
    lists.iter_mut().for_each(|list| list.sort_unstable());
    // A label is its own neighbour.
    let mut neighbours: Vec<Legs> = lists.into_iter().map(Legs::from_iter).collect();
    let mut free: Vec<_> = neighbours.iter().map(|legs| legs.len() > 0).collect();
    network.output().iter().for_each(|&label| free[label] = false);

    let (temperature, mut scratch) = (random.scale(0.01, 0.3), Legs::default());
    let (mut queue, mut scores, mut order) = (BinaryHeap::new(), vec![0; free.len()], Vec::new());
    let mut changed: Vec<_> = (0..free.len()).collect();
    while effort.used() < 1.0 {
        for label in changed.drain(..).filter(|&label| free[label]) {
            let (around, count) = (&neighbours[label], neighbours[label].len());
            if count <= MAX_NEIGHBOURS {
                let mut fill = count * count;
                let mut subtract = |_, bits: u64| fill -= bits.count_ones() as usize;
                around.iter().for_each(|other| around.common(&neighbours[other], &mut subtract));
                effort.spend(2 + count / 2);
                scores[label] = (((fill + count) as f64) * random.tolerance(temperature)).to_bits();
                queue.push(Reverse((scores[label], label)));
            }
        }
        let Some(Reverse((score, label))) = queue.pop() else { return Some(order) };
        if free[label] && score == scores[label] && neighbours[label].len() <= MAX_NEIGHBOURS {
            free[label] = false;
            order.push(label);
            let around = std::mem::take(&mut neighbours[label]);
            changed.extend(around.iter().filter(|&other| other != label));
            for &other in &changed {
                scratch.join([&neighbours[other], &around], |word, _| u64::from(word == label / 64) << (label % 64));
                std::mem::swap(&mut neighbours[other], &mut scratch);
            }
        }
    }
    None
}
