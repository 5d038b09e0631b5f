//! What a tuning says of one program's steps, remembered: large networks repeat the same few.

use einfold_cpu::{Step, Strategy};
use rustc_hash::FxHashMap;

use super::graph::{Graph, Node};
use crate::Tuning;
use crate::tuned::CYCLES_PER_SECOND;

pub(super) struct Chooser {
    tuning: Tuning,
    /// Each step's likeliest strategy on one thread, with its seconds.
    known: FxHashMap<Step, (Strategy, f64)>,
}

impl Chooser {
    pub(super) fn new(tuning: &Tuning) -> Self {
        Self { tuning: tuning.clone(), known: FxHashMap::default() }
    }

    /// A quick estimate for one thread.
    pub(super) fn cycles(&mut self, graph: &Graph, node: &Node) -> f64 {
        self.glance(graph.step(node)).1 * CYCLES_PER_SECOND
    }

    /// The least work that repays one more thread.
    pub(super) fn cycles_per_thread(&self) -> f64 {
        self.tuning.seconds_per_thread() * CYCLES_PER_SECOND
    }

    /// The strategy that runs the step, on as many of `threads` as it repays.
    pub(super) fn strategy(&mut self, step: &Step, threads: usize) -> Strategy {
        let glance = self.glance(step.clone());
        self.tuning.choose(step, threads, glance)
    }

    fn glance(&mut self, step: Step) -> (Strategy, f64) {
        *self.known.entry(step).or_insert_with_key(|step| self.tuning.glance(step))
    }
}
