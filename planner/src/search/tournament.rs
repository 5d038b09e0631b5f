//! Successive halving: many starts are refined briefly, and ever fewer of the best for ever longer.

use super::refine::refine;
use crate::Network;
use crate::charge::Charge;
use crate::effort::Effort;
use crate::random::Random;
use crate::starts::{Start, Starts};
use crate::tree::Tree;

/// Each round has the same share of the effort.
const ROUNDS: usize = 4;

/// One in this many goes on to the next round.
const CUT: usize = 4;

/// The first temperatures of a cooling. Circuits and graphical models want the lower, and lattices the higher.
const HOT: [f64; 2] = [0.2, 1.5];

/// A tree between rounds.
struct Entrant {
    steps: Vec<[usize; 2]>,
    score: f64,
}

/// Goes on until the effort reaches `until`, and tells `found` of each tree that is the best so far.
pub(super) fn run(
    network: &Network,
    charge: Charge,
    until: f64,
    effort: &mut Effort,
    random: &mut Random,
    mut found: impl FnMut(&Tree, &mut Effort),
) {
    let mut best = f64::INFINITY;
    let mut cool = |tree: Tree, work: f64, effort: &mut Effort, random: &mut Random| {
        let tree = refine(network, tree, random.scale(HOT[0], HOT[1]), until.min(effort.after(work)), effort, random);
        if tree.score() < best {
            best = tree.score();
            found(&tree, effort);
        }
        Entrant { steps: tree.steps(), score: tree.score() }
    };
    let begin = effort.used();
    let end = |round: usize| begin + (until - begin) * round as f64 / ROUNDS as f64;
    // More effort buys more starts and longer coolings alike.
    let mut work = 3.0 * (effort.work().min(1e11) * network.operands() as f64).sqrt();

    let (starts, mut field) = (Starts::new(network), Vec::new());
    for start in (0..).map(|turn| starts.way(turn)) {
        if effort.used() >= end(if field.is_empty() { ROUNDS } else { 1 }) {
            break;
        }
        let tries = if matches!(start, Start::Partition | Start::RandomGreedy) { 1 } else { 3 };
        let trees = (0..tries).filter_map(|_| Tree::new(network, &starts.make(start, effort, random), charge));
        let tree = trees.min_by(|a, b| a.score().total_cmp(&b.score()));
        effort.spend(4 * tries * network.operands());
        field.extend(tree.map(|tree| cool(tree, work, effort, random)));
    }
    for round in 2..=ROUNDS {
        field.sort_by(|a, b| a.score.total_cmp(&b.score));
        field.dedup_by_key(|entrant| entrant.score);
        field.truncate(if round == ROUNDS { 2 } else { field.len().div_ceil(CUT) });
        work *= 1.6;
        for turn in (0..field.len()).cycle() {
            let tree = (effort.used() < end(round)).then(|| Tree::new(network, &field[turn].steps, charge));
            let Some(tree) = tree.flatten() else { break };
            field[turn] = cool(tree, work, effort, random);
        }
    }
}
