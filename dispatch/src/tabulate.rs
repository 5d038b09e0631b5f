//! From a search space and a list of sizes to a table.

use std::fmt::{self, Debug};
use std::panic::{AssertUnwindSafe, catch_unwind};

use einfold_tune::{Cost, Space, Stopwatch, Tuner};

use crate::cover::Cover;
use crate::library::logarithms;
use crate::{Error, Measurement, Solution, Stamp, Table};

/// How many of a search's best points are measured at all sizes.
const WINNERS: usize = 2;

/// How often a size that no candidate serves is searched before giving up.
const ATTEMPTS: usize = 3;

type Configure<C> = dyn Fn(Tuner<C>, &[usize]) -> Tuner<C>;

/// Tunes a space at a list of sizes, and keeps a small set of solutions that serves them all.
///
/// It searches at sizes that lie far apart, and measures those searches' winners at every size. Then it keeps the
/// fewest that leave no size slower than the tolerance. A solution that fails where it applies is never kept.
#[must_use]
pub struct TableTuner<C> {
    space: Space<C>,
    sizes: Vec<Vec<usize>>,
    searches: usize,
    keep: usize,
    tolerance: f64,
    configure: Box<Configure<C>>,
}

/// What a [`TableTuner`] made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Tuned<S> {
    /// One section, with each kept solution's time at each size where it applies.
    pub table: Table,
    /// The kept solutions.
    pub solutions: Vec<S>,
    /// The geometric mean, over the sizes, of the best kept time over the best candidate's.
    pub mean_slowdown: f64,
    /// The largest of those ratios.
    pub worst_slowdown: f64,
}

/// A search's winner.
struct Candidate<C, S> {
    config: C,
    solution: S,
    /// At each size, or infinity where it does not apply. Otherwise, how it failed.
    seconds: Result<Vec<f64>, String>,
}

impl<C: Clone + Debug> TableTuner<C> {
    /// With 24 searches of 40 trials, and keeping at most 8 solutions for a tolerance of 5%.
    pub fn new(space: &Space<C>, sizes: impl IntoIterator<Item = impl Into<Vec<usize>>>) -> Self {
        let (space, sizes) = (space.clone(), sizes.into_iter().map(Into::into).collect());
        Self { space, sizes, searches: 24, keep: 8, tolerance: 0.05, configure: Box::new(|tuner, _| tuner) }
    }

    /// At how many of the sizes it searches. It also searches at any size that those searches' winners do not serve.
    pub fn searches(self, searches: usize) -> Self {
        Self { searches, ..self }
    }

    /// The most solutions to keep. There are more only if a size would otherwise have none.
    pub fn keep(self, keep: usize) -> Self {
        Self { keep, ..self }
    }

    /// By what share a size may be slower than with all the candidates.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Sets up the search at each size: its budget, time limit, seed, log or progress bar.
    pub fn each_search(self, configure: impl Fn(Tuner<C>, &[usize]) -> Tuner<C> + 'static) -> Self {
        Self { configure: Box::new(configure), ..self }
    }

    /// Makes the section for `problem` and `stamp`. `solution` turns a point into a solution, whose name must tell it
    /// from the others. `trial` gives its seconds as for [`Tuner::time_with`], and is called only where it applies.
    ///
    /// # Errors
    /// If there are no sizes or they differ in number, a name cannot be stored, or no solution is found for a size.
    pub fn run<S: Solution, R: Cost>(
        &self,
        problem: &str,
        stamp: &Stamp,
        solution: impl Fn(C) -> S,
        mut trial: impl FnMut(&S, &[usize], Stopwatch) -> R,
    ) -> Result<Tuned<S>, Error> {
        // What the table would refuse is refused before any time is spent.
        let Some(first) = self.space.sample(1, 0).pop().map(&solution).filter(|_| !self.sizes.is_empty()) else {
            return Err(Error::Unserved { sizes: Vec::new(), cause: "there are no sizes, or no points".into() });
        };
        let blanks: Vec<_> = self.sizes.iter().map(|sizes| Measurement::new(&**sizes, first.name(), 1.0)).collect();
        Table::new().insert(problem, stamp, &blanks)?;

        let candidates =
            self.candidates(&solution, &mut |it, sizes, stopwatch| trial(it, sizes, stopwatch).outcome())?;
        let sound = candidates.into_iter().filter_map(|it| Some((it.solution, it.seconds.ok()?)));
        let (solutions, seconds): (Vec<_>, Vec<_>) = sound.unzip();
        let cover = Cover::new(&seconds);
        let kept = cover.choose(self.keep, self.tolerance);

        let (mut table, mut rows) = (Table::new(), Vec::new());
        for (place, sizes) in self.sizes.iter().enumerate() {
            let row = |&it: &usize| Measurement::new(&**sizes, solutions[it].name(), seconds[it][place]);
            rows.extend(kept.iter().map(row).filter(|it| it.seconds.is_finite()));
        }
        table.insert(problem, stamp, &rows)?;
        let solutions = solutions.into_iter().zip(0..).filter(|it| kept.contains(&it.1)).map(|it| it.0).collect();
        let (mean_slowdown, worst_slowdown) = (cover.mean(&kept).exp(), cover.worst(&kept).exp());
        Ok(Tuned { table, solutions, mean_slowdown, worst_slowdown })
    }

    /// Searches until every size has a candidate that has never failed.
    fn candidates<S: Solution>(
        &self,
        solution: &dyn Fn(C) -> S,
        trial: &mut Trial<'_, S>,
    ) -> Result<Vec<Candidate<C, S>>, Error> {
        let (mut candidates, mut attempts) = (Vec::<Candidate<C, S>>::new(), vec![0; self.sizes.len()]);
        let mut planned = spread_out(&self.sizes, self.searches).into_iter();
        loop {
            let served = |&place: &usize| candidates.iter().flat_map(|it| &it.seconds).any(|it| it[place].is_finite());
            let Some(place) = planned.next().or_else(|| (0..self.sizes.len()).find(|it| !served(it))) else {
                return Ok(candidates);
            };
            let unserved = |cause| Error::Unserved { sizes: self.sizes[place].clone(), cause };
            attempts[place] += 1;
            if attempts[place] > ATTEMPTS {
                let failure = candidates.iter().rev().find_map(|it| it.seconds.clone().err());
                return Err(unserved(failure.unwrap_or_else(|| "its searches' winners do not apply".into())));
            }
            let winners = self.search(place, &candidates, solution, trial).map_err(|it| unserved(it.to_string()))?;
            for config in winners {
                let solution = solution(config.clone());
                match candidates.iter().find(|it| it.solution.name() == solution.name()) {
                    Some(known) if format!("{:?}", known.config) == format!("{config:?}") => {}
                    Some(known) => {
                        let problem = format!("names both {:?} and {config:?}", known.config);
                        return Err(Error::solution(solution.name(), problem));
                    }
                    None => candidates.push(Candidate { seconds: self.measure(&solution, trial), config, solution }),
                }
            }
        }
    }

    fn search<S: Solution>(
        &self,
        place: usize,
        known: &[Candidate<C, S>],
        solution: &dyn Fn(C) -> S,
        trial: &mut Trial<'_, S>,
    ) -> Result<Vec<C>, einfold_tune::Error> {
        let sizes = &self.sizes[place];
        let sound = known.iter().filter_map(|it| Some((it.seconds.as_ref().ok()?[place], &it.config)));
        let best_so_far = sound.filter(|it| it.0.is_finite()).min_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1.clone());
        let tuner = Tuner::new(&self.space).budget(40).seed(known.len() as u64).include(best_so_far);
        let run = (self.configure)(tuner, sizes).time_with(|config, stopwatch| {
            let solution = solution(config.clone());
            match known.iter().find(|it| it.solution.name() == solution.name()).map(|it| &it.seconds) {
                Some(Err(failure)) => Err(failure.clone()),
                _ if !solution.applies(sizes) => Err("it does not apply".into()),
                _ => trial(&solution, sizes, stopwatch),
            }
        })?;
        let mut others: Vec<_> = run.trials().iter().filter(|it| it.number != run.best().number).collect();
        others.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        Ok([run.best()].into_iter().chain(others).take(WINNERS).map(|it| it.config.clone()).collect())
    }

    fn measure<S: Solution>(&self, solution: &S, trial: &mut Trial<'_, S>) -> Result<Vec<f64>, String> {
        let at = |sizes: &Vec<usize>| {
            if !solution.applies(sizes) {
                return Ok(f64::INFINITY);
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| trial(solution, sizes, Stopwatch::default())));
            let outcome = outcome.unwrap_or_else(|_| Err("it panicked".into()));
            outcome
                .and_then(|seconds| if seconds > 0.0 { Ok(seconds) } else { Err(format!("it took {seconds} seconds")) })
                .map_err(|reason| format!("`{}` failed at {sizes:?}: {reason}", solution.name()))
        };
        self.sizes.iter().map(at).collect()
    }
}

type Trial<'a, S> = dyn FnMut(&S, &[usize], Stopwatch) -> Result<f64, String> + 'a;

/// The places of `count` sizes: the smallest, and then each the farthest from those before it.
fn spread_out(sizes: &[Vec<usize>], count: usize) -> Vec<usize> {
    let (mut chosen, mut distances) = (Vec::new(), vec![f32::INFINITY; sizes.len()]);
    let volume = |place: usize| logarithms(&sizes[place]).sum::<f32>();
    let mut next = (0..sizes.len()).min_by(|&a, &b| volume(a).total_cmp(&volume(b)));
    while let Some(place) = next.filter(|&it| chosen.len() < count && distances[it] > 0.0) {
        chosen.push(place);
        for (distance, other) in distances.iter_mut().zip(sizes) {
            *distance =
                distance.min(logarithms(other).zip(logarithms(&sizes[place])).map(|(a, b)| (a - b).abs()).sum());
        }
        next = (0..sizes.len()).max_by(|&a, &b| distances[a].total_cmp(&distances[b]));
    }
    chosen
}

impl<C> Debug for TableTuner<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableTuner").field("space", &self.space).field("sizes", &self.sizes).finish_non_exhaustive()
    }
}
