//! Which strategy runs a step: the one that was timed fastest on it, or else the one predicted to be.

use einfold_cpu::{Isa, Step, Strategy, Work, shortlist};
use einfold_dispatch::Basis;

use super::Tuning;
use super::sections::section_of;

/// A closer look takes about this many seconds, and a shorter step would seldom repay it.
const LOOK_SECONDS: f64 = 1e-5;

/// How many strategies go on from one round of the search to the next.
const LEADERS: [usize; 3] = [5, 2, 1];

/// Predictions err, so a variant has to promise this share of its origin's time to replace it.
const MARGIN: f64 = 0.99;

/// The same for streaming, which also leaves the result's reader to fetch all of it from memory.
const STREAMING_MARGIN: f64 = 0.93;

impl Tuning {
    pub(crate) fn seconds_per_thread(&self) -> f64 {
        self.libraries.seconds_per_thread
    }

    /// The best strategy on one thread by the fitted model alone, and its seconds.
    pub(crate) fn glance(&self, step: &Step) -> (Strategy, f64) {
        let (strategy, work) = shortlist(step, Isa::best(), 1, &self.libraries.costs, 1)[0];
        (strategy, self.modelled(&work))
    }

    /// The strategy for a step, on as many of `threads` as it repays.
    pub(crate) fn choose(&self, step: &Step, threads: usize, (glanced, seconds): (Strategy, f64)) -> Strategy {
        let threads = threads.min((seconds / self.seconds_per_thread()) as usize).max(1);
        match self.timed(step, threads) {
            Some(strategy) => strategy,
            None if seconds < LOOK_SECONDS => Strategy { threads, ..glanced },
            None => self.ranking(step, threads)[0],
        }
    }

    /// The strategies that a search by prediction meets, the best first. It varies the traffic, and then the blocks.
    pub(super) fn ranking(&self, step: &Step, threads: usize) -> Vec<Strategy> {
        let listed = shortlist(step, Isa::best(), threads, &self.libraries.costs, LEADERS[0]);
        let mut ranked: Vec<_> = listed.iter().map(|(strategy, work)| (self.predicted(work), *strategy, 1.0)).collect();
        for (round, leaders) in LEADERS.into_iter().enumerate() {
            ranked.sort_by(|x, y| x.0.total_cmp(&y.0));
            for index in 0..leaders.min(ranked.len()) {
                let (_, leader, margin) = ranked[index];
                let others: Vec<_> = match round {
                    0 => leader.with_other_traffic(step).collect(),
                    _ => leader.with_other_blocks(step).collect(),
                };
                for other in others {
                    if ranked.iter().all(|it| it.1 != other) {
                        let margin = margin * if other.streams && !leader.streams { STREAMING_MARGIN } else { MARGIN };
                        let work = Work::of(step, &other, Isa::best());
                        ranked.push((self.predicted(&work) / margin, other, margin));
                    }
                }
            }
        }
        ranked.sort_by(|x, y| x.0.total_cmp(&y.0));
        ranked.into_iter().map(|(_, strategy, _)| strategy).collect()
    }

    /// The model's seconds for a strategy that applies.
    #[cfg(feature = "tune")]
    pub(super) fn seconds(&self, step: &Step, strategy: &Strategy) -> f64 {
        self.modelled(&Work::of(step, strategy, Isa::best()))
    }

    fn modelled(&self, work: &Work) -> f64 {
        work.cost(&self.libraries.costs)
    }

    /// The model's seconds, corrected by the measurements of the most similar work. Those are few and noisy, and half
    /// of their correction chooses better than all of it.
    fn predicted(&self, work: &Work) -> f64 {
        let corrected = self.libraries.work.predict(0, &work.counts()).map_or(f64::INFINITY, |it| it.seconds);
        (corrected * self.modelled(work)).sqrt()
    }

    /// The fastest of those that were timed on this very step. One that cannot run it is passed over.
    fn timed(&self, step: &Step, threads: usize) -> Option<Strategy> {
        let steps = Some(&self.libraries.steps).filter(|it| !it.is_empty())?;
        let all = steps.get(&section_of(step))?.all(&[threads]).into_iter();
        let usable = all.filter(|it| it.basis == Basis::Exact && it.solution.strategy.applies(step));
        usable.min_by(|x, y| x.seconds.total_cmp(&y.seconds)).map(|it| Strategy { threads, ..it.solution.strategy })
    }
}
