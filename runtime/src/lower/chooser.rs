//! What a tuning says of one program's steps, remembered: large networks repeat the same few.

use einfold_cpu::{Step, Strategy};
use rustc_hash::FxHashMap;

use super::Target;
use super::graph::{Graph, Node};
use crate::Tuning;
use crate::tuned::{CYCLES_PER_SECOND, Choice};

pub(super) struct Chooser {
    tuning: Tuning,
    /// Each step's likeliest strategy on one thread, with its seconds.
    known: FxHashMap<Step, (Strategy, f64)>,
    /// It chooses instead, if the program is for a GPU.
    #[cfg(feature = "cuda")]
    pub(super) gpu: Option<std::sync::Arc<crate::cuda::Libraries>>,
}

impl Chooser {
    pub(super) fn new(target: &Target<'_>) -> Self {
        Self {
            tuning: target.tuning.clone(),
            known: FxHashMap::default(),
            #[cfg(feature = "cuda")]
            gpu: target.gpu.cloned(),
        }
    }

    /// A quick estimate for one thread.
    pub(super) fn cycles(&mut self, graph: &Graph, node: &Node) -> f64 {
        #[cfg(feature = "cuda")]
        if let Some(gpu) = &self.gpu {
            return gpu.seconds(&graph.step(node)) * CYCLES_PER_SECOND;
        }
        self.glance(graph.step(node)).1 * CYCLES_PER_SECOND
    }

    /// The least work that repays one more thread.
    pub(super) fn cycles_per_thread(&self) -> f64 {
        self.tuning.seconds_per_thread() * CYCLES_PER_SECOND
    }

    /// How to run a step so many `times`, on as many of `threads` as it repays.
    pub(super) fn choice(&mut self, step: &Step, threads: usize, times: f64) -> Choice {
        let glance = self.glance(step.clone());
        self.tuning.choose(step, threads, times, glance)
    }

    fn glance(&mut self, step: Step) -> (Strategy, f64) {
        *self.known.entry(step).or_insert_with_key(|step| self.tuning.glance(step))
    }
}
