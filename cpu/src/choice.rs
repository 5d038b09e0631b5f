//! Which strategy runs a step.

use crate::blocking::Blocking;
use crate::geometry::Geometry;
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
    let routines = isa.routines(step.types.compute, step.types.compute);
    let arithmetic = if step.unary { 0.0 } else { step.terms() / (2 * routines.lanes) as f64 };
    let elements = [A, B, OUT].map(|tensor| step.elements(tensor));
    let mut best: Option<Choice> = None;
    let mut lanes_seen: Vec<(Strategy, usize)> = Vec::new();
    // A full estimate takes microseconds, so strategies that cannot win are passed over as early as can be.
    for strategy in Strategy::all().filter(|strategy| strategy.applies(step)) {
        let packed =
            || (0..3).filter(|&slot| strategy.packed[slot]).map(|slot| (slot, elements[strategy.order()[slot]]));
        let moves: f64 = packed().map(|(_, elements)| cost::MOVE_CYCLES + elements / routines.lanes as f64).sum();
        let beats = |least: f64| best.is_none_or(|best| cost::BLOCK_CYCLES + moves + least < best.cycles);
        if !beats(arithmetic) {
            continue;
        }
        let geometry = Geometry::new(step, &strategy, isa);
        // A tensor that fits the nearest cache is only worth packing for the sake of longer lanes.
        let in_vain = |(slot, elements): (usize, f64)| {
            let without = |other: &Strategy| {
                let packed = (0..3).all(|it| other.packed[it] == (strategy.packed[it] && it != slot));
                packed && (other.form, other.swapped) == (strategy.form, strategy.swapped)
            };
            elements * routines.size as f64 <= strategy.blocks.near_bytes as f64 / 2.0
                && step.types.stored[strategy.order()[slot]] == step.types.compute
                && lanes_seen.iter().any(|(other, lanes)| without(other) && *lanes >= geometry.lanes())
        };
        let hopeful = beats(geometry.least_cycles) && !packed().any(in_vain);
        lanes_seen.push((strategy, geometry.lanes()));
        if hopeful {
            let cycles = cost::cycles(&Blocking::new(geometry, &strategy));
            best = best.filter(|best| best.cycles <= cycles).or(Some(Choice { strategy, cycles }));
        }
    }
    let mut choice = best.expect("some strategy applies to every step");
    choice.strategy.threads = threads.min((choice.cycles / CYCLES_PER_THREAD) as usize).max(1);
    choice
}

/// The estimated cycles on one core of a strategy that applies to the step.
pub fn estimate(step: &Step, strategy: &Strategy, isa: Isa) -> f64 {
    cost::cycles(&Blocking::new(Geometry::new(step, strategy, isa), strategy))
}
