//! What the CPU's sections of a table hold, and the matching libraries that are made of them.

use std::sync::LazyLock;

use einfold_cpu::{Costs, Step, Strategy, Work};
use einfold_dispatch::{self as dispatch, Accept, MatchingLibrary, Measurement, Solution, Table, overlay};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{CYCLES_PER_SECOND, Tuning};
use crate::Error;

/// Kernels' times, with their counts of [`Work`] as the sizes. So a row tells about every strategy that does such work.
pub(super) const WORK: &str = "cpu work";
/// The times of a step alone and shared between two threads. The size is its nanoseconds alone.
pub(super) const SHARING: &str = "cpu sharing";
/// Begins the name of a section with one step's times under named strategies. The size is the number of threads.
const STEP: &str = "cpu step ";

pub(super) fn section_of(step: &Step) -> String {
    format!("{STEP}{step}")
}

/// The one solution of [`WORK`].
pub(super) struct AnyKernel(pub(super) Costs);

impl AnyKernel {
    pub(super) const NAME: &str = "kernel";
}

impl Solution for AnyKernel {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn priors(&self) -> &[f64] {
        &self.0
    }

    /// Kernels are alike if their time goes to the same kinds of work. The root makes the lesser kinds count too.
    fn coordinates(&self, _: &[usize], seconds: &[f64], coordinates: &mut [f64]) -> usize {
        let kinds = dispatch::shares(seconds, coordinates);
        coordinates[..kinds].iter_mut().for_each(|share| *share = share.sqrt());
        coordinates[kinds] = 0.05 * seconds.iter().sum::<f64>().max(f64::MIN_POSITIVE).ln();
        kinds + 1
    }
}

/// The solutions of [`SHARING`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sharing {
    Alone,
    Shared,
}

impl Solution for Sharing {
    fn name(&self) -> &str {
        if *self == Self::Alone { "alone" } else { "shared" }
    }

    fn priors(&self) -> &[f64] {
        if *self == Self::Alone { &[1e-9, 0.0] } else { &[0.5e-9, 7e-6] }
    }

    fn terms(&self, sizes: &[usize], terms: &mut [f64]) {
        terms.copy_from_slice(&[sizes[0] as f64, f64::from(*self == Self::Shared)]);
    }
}

/// A solution of a step's section.
pub(super) struct Named {
    name: String,
    pub(super) strategy: Strategy,
}

impl Solution for Named {
    fn name(&self) -> &str {
        &self.name
    }
}

#[derive(Default)]
pub(super) struct Rows {
    work: Vec<Measurement>,
    sharing: Vec<Measurement>,
    steps: FxHashMap<String, Vec<Measurement>>,
    /// What the fit leans on where `work` says little, if not the guesses.
    priors: Option<Costs>,
}

impl Rows {
    pub(super) fn built_in() -> Self {
        let rows = |problem| built_in_rows(problem, Accept::OtherHardware);
        Self { work: rows(WORK), sharing: rows(SHARING), ..Self::default() }
    }

    pub(super) fn over_built_in(table: &Table, accept: Accept) -> Result<Self, Error> {
        let problems = table.sections().iter().map(|section| section.problem());
        let ours: FxHashSet<_> = problems.filter(|&it| it == WORK || it == SHARING || it.starts_with(STEP)).collect();
        let (mut rows, stamp) = (Self::built_in(), Tuning::stamp());
        // One table may serve several machines, which need not all have tuned the same.
        let (mut used, mut refusal) = (false, None);
        for problem in ours {
            let found = match table.rows(problem, &stamp, accept) {
                Err(error @ dispatch::Error::Foreign { .. }) => {
                    refusal = Some(error);
                    continue;
                }
                found => found?,
            };
            let sizes = if problem == WORK { Work::KINDS } else { 1 };
            if let Some(row) = found.iter().find(|row| row.sizes.len() != sizes) {
                let cause =
                    format!("the rows of `{problem}` have {} sizes, where there must be {sizes}", row.sizes.len());
                return Err(Error::Tuning { cause });
            }
            used = true;
            match problem {
                WORK => {
                    check_plausible(&found)?;
                    rows.work = overlay(built_in_rows(WORK, Accept::Same), found);
                    rows.priors = Some(Tuning::built_in().libraries.costs);
                }
                SHARING => rows.sharing = found,
                _ => _ = rows.steps.insert(problem.into(), found),
            }
        }
        match refusal {
            _ if used => Ok(rows),
            Some(error) => Err(error.into()),
            None => Err(Error::Tuning { cause: "the table has no section for einfold's CPU kernels".into() }),
        }
    }
}

/// The fit is on relative error, so one time that is far too short would outweigh all others.
fn check_plausible(rows: &[Measurement]) -> Result<(), Error> {
    let usual = Tuning::built_in();
    let Some(row) = rows.iter().find(|row| 200.0 * row.seconds < usual.libraries.work.modelled(0, &row.sizes)) else {
        return Ok(());
    };
    let Measurement { sizes, seconds, .. } = row;
    Err(Error::Tuning { cause: format!("no processor does the `{WORK}` {sizes:?} in {seconds:e} seconds") })
}

/// None, if no section is accepted.
fn built_in_rows(problem: &str, accept: Accept) -> Vec<Measurement> {
    static TABLE: LazyLock<Table> =
        LazyLock::new(|| Table::embedded(include_str!("../../tables/cpu.table")).expect("the built-in table is whole"));
    let section = TABLE.section(problem, &Tuning::stamp(), accept).ok();
    section.map_or(Vec::new(), |it| it.rows().expect("the built-in table is whole"))
}

pub(super) struct Libraries {
    pub(super) work: MatchingLibrary<AnyKernel>,
    /// Its fitted seconds for each kind.
    pub(super) costs: Costs,
    pub(super) seconds_per_thread: f64,
    /// By the names of their sections.
    pub(super) steps: FxHashMap<String, MatchingLibrary<Named>>,
}

impl Libraries {
    pub(super) fn new(rows: Rows) -> Result<Self, Error> {
        let priors = rows.priors.unwrap_or(Work::GUESSES.map(|cycles| cycles / CYCLES_PER_SECOND));
        let work = MatchingLibrary::new(vec![AnyKernel(priors)], rows.work)?;
        let costs = work.costs(0).try_into().expect("each kind has a cost");

        // The least step from which on two threads win. Below 12 µs the gain is not worth a helper that then waits 100 µs
        // for more.
        let sharing = MatchingLibrary::new(vec![Sharing::Alone, Sharing::Shared], rows.sharing)?;
        let ladder = (0..26).rev().map(|rung| 12e3 * (f64::from(rung) / 4.0).exp2());
        let shared = |&nanos: &f64| sharing.best(&[nanos as usize]).is_some_and(|it| *it.solution == Sharing::Shared);
        let seconds_per_thread = ladder.take_while(shared).last().unwrap_or(1e6) * 1e-9 / 2.0;

        let library = |(section, rows): (String, Vec<Measurement>)| {
            let mut names: Vec<_> = rows.iter().map(|row| row.solution.clone()).collect();
            names.sort_unstable();
            names.dedup();
            let known = names.into_iter().filter_map(|name| Some(Named { strategy: Strategy::named(&name)?, name }));
            Ok((section, MatchingLibrary::new(known.collect(), rows)?))
        };
        let steps = rows.steps.into_iter().map(library).collect::<Result<_, Error>>()?;
        Ok(Self { work, costs, seconds_per_thread, steps })
    }
}
