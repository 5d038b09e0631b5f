//! The strategies that are worth a closer look for a step, given what each kind of work costs.

use crate::blocking::Blocking;
use crate::caches::CACHES;
use crate::geometry::Geometry;
use crate::step::{A, B, OUT};
use crate::work::{Costs, Kind};
use crate::{Blocks, Form, Isa, Step, Strategy, Work};

/// A strategy that should cost this many times the best is not listed.
const HOPELESS: f64 = 1.25;

/// At most `count` of [`Strategy::all`], the cheapest first. There is at least one, and all apply.
pub fn shortlist(step: &Step, isa: Isa, threads: usize, costs: &Costs, count: usize) -> Vec<(Strategy, Work)> {
    let lanes = isa.routines(step.types.compute, step.types.compute).lanes as f64;
    let elements = [A, B, OUT].map(|tensor| step.elements(tensor));
    let (cost, margin) = (|kind: Kind| costs[kind as usize], if count > 1 { HOPELESS } else { 1.0 });
    let per_vector = if step.unary { 0.0 } else { cost(Kind::Product) + cost(Kind::Load) / 2.0 };
    let mut found: Vec<(f64, Strategy, Work)> = Vec::new();
    let mut lanes_seen: Vec<(Strategy, usize)> = Vec::new();
    // A full count takes microseconds, so strategies that cannot win are passed over as early as can be.
    for strategy in Strategy::all().filter(|it| it.applies(step)).map(|it| Strategy { threads, ..it }) {
        let packed =
            || (0..3).filter(|&slot| strategy.packed[slot]).map(|slot| (slot, elements[strategy.order()[slot]]));
        let moves: f64 = packed().map(|(_, elements)| cost(Kind::Move) + elements / lanes * cost(Kind::Copied)).sum();
        let hopeful = |vectors: f64| {
            let least = cost(Kind::Block) + moves + vectors * per_vector;
            found.first().is_none_or(|best| least / (threads as f64) < margin * best.0)
        };
        if !hopeful(step.terms() / lanes) {
            continue;
        }
        let geometry = Geometry::new(step, &strategy, isa);
        // A tensor that fits the nearest cache is only worth packing for the sake of longer lanes.
        let in_vain = |(slot, elements): (usize, f64)| {
            let without = |other: &Strategy| {
                let packed = (0..3).all(|it| other.packed[it] == (strategy.packed[it] && it != slot));
                packed && (other.form, other.swapped) == (strategy.form, strategy.swapped)
            };
            elements * geometry.routines.size as f64 <= strategy.blocks.near_bytes as f64 / 2.0
                && step.types.stored[strategy.order()[slot]] == step.types.compute
                && lanes_seen.iter().any(|(other, lanes)| without(other) && *lanes >= geometry.lanes())
        };
        let vectors = step.terms() / geometry.lanes() as f64 * (geometry.lanes() as f64 / lanes).ceil();
        let hopeful = hopeful(vectors) && !packed().any(in_vain);
        lanes_seen.push((strategy, geometry.lanes()));
        if hopeful {
            let work = Work::count(&Blocking::new(geometry, &strategy), threads);
            let cost = work.cost(costs);
            found.insert(found.partition_point(|it| it.0 <= cost), (cost, strategy, work));
            found.truncate(count.max(1));
        }
    }
    let most = margin * found[0].0;
    found.retain(|it| it.0 <= most || most.is_nan());
    found.into_iter().map(|(_, strategy, work)| (strategy, work)).collect()
}

impl Strategy {
    /// Whether the ways in which it deals with memory can matter to a step of this size.
    pub fn suits_the_size(&self, step: &Step) -> bool {
        let bytes = [A, B, OUT].map(|tensor| step.bytes(tensor));
        let (all, usual) = (bytes.iter().sum::<f64>(), Blocks::default());
        (self.blocks == usual || all > usual.middle_bytes as f64)
            && (!self.fetches || all > CACHES.shared / 2.0)
            && (!self.streams || bytes[OUT] > CACHES.shared / 2.0 && bytes[OUT] > all / 3.0)
    }

    /// Those that fetch or stream otherwise, and suit the step.
    pub fn with_other_traffic(self, step: &Step) -> impl Iterator<Item = Self> {
        let other = move |(fetches, streams): (bool, bool)| {
            let mut other = Self { fetches, streams, ..self };
            other.packed[OUT] |= streams && self.form != Form::Copy;
            other
        };
        self.others(step, [(false, false), (true, false), (false, true), (true, true)].into_iter().map(other))
    }

    /// Those that differ in one size of their blocks, and suit the step.
    pub fn with_other_blocks(self, step: &Step) -> impl Iterator<Item = Self> {
        let runs = Blocks::RUN_BYTES.map(|run_bytes| Blocks { run_bytes, ..self.blocks });
        let middles = Blocks::MIDDLE_BYTES.map(|middle_bytes| Blocks { middle_bytes, ..self.blocks });
        self.others(step, runs.into_iter().chain(middles).map(move |blocks| Self { blocks, ..self }))
    }

    fn others(self, step: &Step, all: impl Iterator<Item = Self>) -> impl Iterator<Item = Self> {
        all.filter(move |other| *other != self && other.suits_the_size(step) && other.applies(step))
    }
}
