//! Which strategy runs a step.

use crate::blocking::Blocking;
use crate::step::{A, B, OUT};
use crate::{Isa, Step, Strategy, cost};

/// The least work, in cycles, that is worth one more thread.
pub const CYCLES_PER_THREAD: f64 = 20_000.0;

/// A strategy, and what it should cost.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// It applies to the step.
    pub strategy: Strategy,
    /// The estimated cycles on one core.
    pub cycles: f64,
}

/// The strategy with the lowest estimated cost, on as many of `threads` as the work repays.
pub fn choose(step: &Step, isa: Isa, threads: usize) -> Choice {
    let routines = isa.routines(step.scalar);
    let arithmetic = step.terms() / (2 * routines.lanes) as f64;
    let moves = [A, B, OUT].map(|tensor| cost::MOVE_CYCLES + step.elements(tensor) / routines.lanes as f64);
    let mut best: Option<Choice> = None;
    for strategy in Strategy::all().filter(|strategy| strategy.applies(step)) {
        let moves = if strategy.swapped { [moves[B], moves[A], moves[OUT]] } else { moves };
        let least = arithmetic + (0..3).filter(|&tensor| strategy.packed[tensor]).map(|tensor| moves[tensor]).sum::<f64>();
        if best.is_none_or(|best| least < best.cycles) {
            let cycles = estimate(step, &strategy, isa);
            best = best.filter(|best| best.cycles <= cycles).or(Some(Choice { strategy, cycles }));
        }
    }
    let mut choice = best.expect("some strategy applies to every step");
    choice.strategy.threads = threads.min((choice.cycles / CYCLES_PER_THREAD) as usize).max(1);
    choice
}

/// The estimated cycles on one core of a strategy that applies to the step.
pub fn estimate(step: &Step, strategy: &Strategy, isa: Isa) -> f64 {
    cost::cycles(&Blocking::new(step, strategy, isa.routines(step.scalar)))
}
