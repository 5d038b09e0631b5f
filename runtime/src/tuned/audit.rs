//! How far a tuning's choices are from the best strategies.

use std::fmt;

use einfold_cpu::Strategy;

use super::autotune::retime;
use super::rig::Rig;
use super::{Autotune, generate};
use crate::{Context, Error};

/// A strategy is not timed if the model gives it so many times the chosen one's seconds.
const HOPELESS: f64 = 3.0;

/// What [`Autotune::audit`] found. It prints as one line.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Audit {
    /// For each step, the chosen strategy's time over the best one's, and which they are. The worst comes last.
    pub slowdowns: Vec<(f64, String)>,
}

impl Audit {
    /// The geometric mean of the slowdowns.
    pub fn mean(&self) -> f64 {
        (self.slowdowns.iter().map(|it| it.0.ln()).sum::<f64>() / self.slowdowns.len().max(1) as f64).exp()
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.slowdowns.len();
        let at = |percent: usize| self.slowdowns.get(count.saturating_sub(1) * percent / 100).map_or(1.0, |it| it.0);
        write!(f, "on {count} steps the chosen strategy takes {:.3} times the best one's time ", self.mean())?;
        write!(f, "(geometric mean; 95th percentile {:.2}, worst {:.2})", at(95), at(100))
    }
}

impl Autotune<'_> {
    /// Compares the tuning's choices with the fastest strategies, on generated steps that no tuning run sees.
    ///
    /// It times every form, order and packing that has a chance, and then varies the traffic and the blocks of the
    /// fastest. The leaders and the chosen one are timed afresh, since the least of many timings is partly luck.
    ///
    /// # Errors
    /// As for [`machine`](Self::machine).
    pub fn audit(mut self) -> Result<Audit, Error> {
        let (tuning, mut slowdowns) = (Context::tuning(self.context)?, Vec::new());
        for step in generate::steps(!self.seed).take(self.steps) {
            let chosen = tuning.choose(&step, Context::threads(self.context), 1.0, tuning.glance(&step)).strategy;
            let modelled = |it: &Strategy| tuning.seconds(&step, it);
            let all =
                Strategy::all().map(|it| Strategy { threads: chosen.threads, ..it }).filter(|it| it.applies(&step));
            let mut next: Vec<_> =
                all.filter(|it| modelled(it) < HOPELESS * modelled(&chosen)).chain([chosen]).collect();
            let (mut rig, mut timed) = (Rig::new(&step)?, Vec::<(Strategy, f64)>::new());
            for round in 0..3 {
                for strategy in next {
                    if timed.iter().all(|it| it.0 != strategy) {
                        timed.push((strategy, rig.time(strategy, 1)?));
                    }
                }
                timed.sort_by(|x, y| x.1.total_cmp(&y.1));
                let leaders = timed.iter().map(|it| it.0);
                next = match round {
                    0 => leaders.take(3).flat_map(|it| it.with_other_traffic(&step)).collect(),
                    _ => leaders.take(2).flat_map(|it| it.with_other_blocks(&step)).collect(),
                };
            }
            let leaders = timed.iter().map(|it| it.0).filter(|&it| it != chosen).take(3);
            let mut finalists: Vec<_> = [chosen].into_iter().chain(leaders).map(|it| (it, f64::INFINITY)).collect();
            retime(&mut rig, &mut finalists, 3)?;
            let (best, least) = finalists.iter().fold(finalists[0], |x, &y| if y.1 < x.1 { y } else { x });
            slowdowns.push((finalists[0].1 / least, format!("{step}: {chosen}, against {best} in {least:.2e} s")));
            if !self.goes_on(slowdowns.len() as f64 / self.steps as f64) {
                break;
            }
        }
        slowdowns.sort_by(|x, y| x.0.total_cmp(&y.0));
        Ok(Audit { slowdowns })
    }
}
