//! How far a tuning's choices are from the best strategies.

use std::fmt;

use einfold_cpu::{Step, Strategy};
use einfold_planner::sort::sort_by_float;

use super::cpu::{chosen, compile, leader, modelled};
use super::search::FINAL_ROUNDS;
use super::{Autotune, compare, generate, geometric_mean};
use crate::backend::cpu::Tier;
use crate::backend::cpu::bench::Bench;
use crate::{Context, Error, Tuning};

/// A strategy is not timed if the model gives it this many times the chosen one's seconds.
const HOPELESS: f64 = 3.0;

/// What [`Autotune::audit`] found. It prints as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Audit {
    /// For each step, the chosen strategy's time over the best one's, and which they are. The worst comes last.
    pub slowdowns: Vec<(f64, String)>,
    /// The same ratios for the strategies that a first call gets, before any candidate has been timed.
    pub first_calls: Vec<f64>,
}

impl Audit {
    /// The geometric mean of the slowdowns.
    pub fn mean(&self) -> f64 {
        geometric_mean(self.slowdowns.iter().map(|it| it.0))
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.slowdowns.len();
        let at = |percent: usize| self.slowdowns.get(count.saturating_sub(1) * percent / 100).map_or(1.0, |it| it.0);
        write!(f, "on {count} steps the chosen strategy takes {:.3} times the best one's time ", self.mean())?;
        write!(f, "(geometric mean; 95th percentile {:.2}, worst {:.2}), ", at(95), at(100))?;
        write!(f, "and a first call's takes {:.3} times", geometric_mean(self.first_calls.iter().copied()))
    }
}

impl Autotune<'_> {
    /// Compares the tuning's choices with the fastest strategies, on generated steps that no tuning run sees.
    ///
    /// It times every form, order and packing that has a chance, and then varies the prefetching, the streaming and the
    /// blocks of the fastest. The best few and the chosen one are timed again, since the least of many timings is partly luck.
    ///
    /// # Errors
    /// As for [`machine`](Self::machine).
    pub fn audit(mut self) -> Result<Audit, Error> {
        self.start();
        let (tuning, mut slowdowns, mut first_calls) = (Context::tuning(self.context)?, Vec::new(), Vec::new());
        for step in generate::steps(!self.seed).take(self.steps) {
            let (mut bench, threads) = (Bench::new(&step)?, Context::threads(self.context));
            let mut kernels = Vec::from([Tier::Refined, Tier::First].map(|tier| chosen(tuning, &step, threads, tier)));
            bench.with(&kernels[0], |run| {
                while !kernels[0].is_settled() {
                    run();
                }
            })?;
            let settled = *leader(&kernels[0]).strategy();
            kernels.extend(fastest(&mut bench, &step, tuning, settled)?.into_iter().map(|it| compile(&step, it)));
            let seconds = compare(&mut bench, &kernels, FINAL_ROUNDS)?;
            let best = (0..seconds.len()).fold(0, |best, it| if seconds[it] < seconds[best] { it } else { best });
            let (best, least) = (leader(&kernels[best]).strategy(), seconds[best]);
            slowdowns.push((seconds[0] / least, format!("{step}: {settled}, against {best} in {least:.2e} s")));
            first_calls.push(seconds[1] / least);
            if !self.goes_on(slowdowns.len() as f64 / self.steps as f64) {
                break;
            }
        }
        sort_by_float(&mut slowdowns, |it| it.0);
        Ok(Audit { slowdowns, first_calls })
    }
}

/// The three fastest strategies other than the `chosen` one, by one timing each.
fn fastest(bench: &mut Bench, step: &Step, tuning: &Tuning, chosen: Strategy) -> Result<Vec<Strategy>, Error> {
    let modelled = |it: &Strategy| modelled(step, it, tuning.costs());
    let all = Strategy::all().map(|it| Strategy { threads: chosen.threads, ..it }).filter(|it| it.applies(step));
    let mut next: Vec<_> = all.filter(|it| modelled(it) < HOPELESS * modelled(&chosen)).chain([chosen]).collect();
    let mut timed = Vec::<(Strategy, f64)>::new();
    for round in 0..3 {
        for strategy in next {
            if timed.iter().all(|it| it.0 != strategy) {
                timed.push((strategy, bench.time(&compile(step, strategy), 1)?));
            }
        }
        sort_by_float(&mut timed, |it| it.1);
        let leaders = timed.iter().map(|it| it.0);
        next = match round {
            0 => leaders.take(3).flat_map(|it| it.with_other_traffic(step)).collect(),
            _ => leaders.take(2).flat_map(|it| it.with_other_blocks(step)).collect(),
        };
    }
    Ok(timed.into_iter().map(|it| it.0).filter(|&it| it != chosen).take(3).collect())
}
