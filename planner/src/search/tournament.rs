//! Successive halving: many starts are annealed briefly, and ever fewer of the best for ever longer.

use super::refine::refine;
use crate::Network;
use crate::charge::Charge;
use crate::effort::Effort;
use crate::random::Random;
use crate::sort::sort_by_float;
use crate::starts::{Start, Starts};
use crate::tree::Tree;

/// Each round has the same share of the effort.
const ROUNDS: usize = 4;

/// One in this many goes on to the next round.
const CUT: usize = 4;

/// The range of the temperature at which annealing begins. Circuits and graphical models do best at its low end, and
/// lattices at its high end.
const HOT: [f64; 2] = [0.2, 1.5];

/// Is told of the steps of a tree, and may lower the effort.
pub(super) type Found<'a> = dyn FnMut(&[[usize; 2]], &mut Effort) + 'a;

/// A tree between rounds.
#[derive(Clone)]
struct Candidate {
    steps: Vec<[usize; 2]>,
    score: f64,
}

pub(super) struct Tournament {
    charge: Charge,
    /// Those of the last round, which meet the new starts if the tournament is run again.
    candidates: Vec<Candidate>,
    best: f64,
    /// How many starts have been made.
    turn: usize,
}

impl Tournament {
    pub(super) fn new(charge: Charge) -> Self {
        Self { charge, candidates: Vec::new(), best: f64::INFINITY, turn: 0 }
    }

    /// Goes on until the effort reaches `until`, and tells `found` of each tree that is the best so far.
    pub(super) fn run(
        &mut self,
        network: &Network,
        until: f64,
        effort: &mut Effort,
        random: &mut Random,
        found: &mut Found<'_>,
    ) {
        let Self { charge, candidates, best, turn } = self;
        let mut cool = |tree: Tree, work: f64, effort: &mut Effort, random: &mut Random, found: &mut Found<'_>| {
            let hot = random.log_uniform(HOT[0], HOT[1]);
            let tree = refine(network, tree, hot, until.min(effort.after(work)), effort, random);
            let candidate = Candidate { steps: tree.steps(), score: tree.score() };
            if candidate.score < *best {
                *best = candidate.score;
                found(&candidate.steps, effort);
            }
            candidate
        };
        let begin = effort.used();
        let end = |round: usize| begin + (until - begin) * round as f64 / ROUNDS as f64;
        // More effort buys both more starts and longer annealing.
        let mut work = 3.0 * (effort.budget() * network.operands() as f64).sqrt();

        let starts = Starts::new(network);
        while effort.used() < end(if candidates.is_empty() { ROUNDS } else { 1 }) {
            let start = starts.method(*turn);
            *turn += 1;
            let mut chosen: Option<Tree> = None;
            for _ in 0..if matches!(start, Start::Partition | Start::RandomGreedy) { 1 } else { 3 } {
                let steps = starts.make(start, effort, random);
                effort.spend(4 * network.operands());
                match Tree::new(network, &steps, *charge) {
                    Some(tree) if chosen.as_ref().is_none_or(|it| tree.score() < it.score()) => chosen = Some(tree),
                    // It is too costly to anneal, but so far all have been.
                    None if candidates.is_empty() => found(&steps, effort),
                    _ => {}
                }
            }
            candidates.extend(chosen.map(|tree| cool(tree, work, effort, random, found)));
        }
        for round in 2..=ROUNDS {
            sort_by_float(candidates, |candidate| candidate.score);
            candidates.dedup_by_key(|candidate| candidate.score);
            candidates.truncate(if round == ROUNDS { 2 } else { candidates.len().div_ceil(CUT) });
            work *= 1.6;
            for index in (0..candidates.len()).cycle() {
                let tree = (effort.used() < end(round)).then(|| Tree::new(network, &candidates[index].steps, *charge));
                let Some(tree) = tree.flatten() else { break };
                candidates[index] = cool(tree, work, effort, random, found);
            }
        }
    }
}
