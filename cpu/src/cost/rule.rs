//! Choosing a strategy by its predicted cost, with as much care as the step repays.

use einfold_ir::{A, B, OUT, Step};

use super::memory::caches;
use super::sketch::{Choice, Sketch};
use super::work::{Costs, Work};
use crate::kernels::isa::Isa;
use crate::kernels::nest::sort_by_key;
use crate::schedule::order::Order;
use crate::schedule::packing::Packing;
use crate::schedule::schedule;
use crate::schedule::strategy::{Blocks, Form, Strategy};

/// About how long it takes to schedule one strategy and count its work.
const COUNT_SECONDS: f64 = 2.5e-6;

/// The share of a step's time that may go into such counts, and the most of them.
const PLANNING_SHARE: f64 = 0.02;
const MOST_COUNTS: usize = 60;

/// The first few counts gain most, since they fix the order for good. They may take a larger share.
const FEW_COUNTS: usize = 4;
const FEW_SHARE: f64 = 0.1;

/// A choice that is sketched at so many times the cheapest is not counted, and one that is counted at so many times
/// the cheapest is not listed.
const HOPELESS_SKETCH: f64 = 2.0;
const HOPELESS_COUNT: f64 = 1.4;

/// Predictions err, so a variant has to promise this share of its origin's cost to replace it. Prefetching and
/// streaming must promise more, since they only cost time if a cache has the data after all.
const MARGIN: f64 = 0.99;
const TRAFFIC_MARGIN: f64 = 0.93;

/// The same for dot products of packed operands. No other form can replace them later, and most strategies are of
/// other forms.
const PACKED_DOT_MARGIN: f64 = 0.93;

/// The same for each large operand that a matrix product reads in place again and again. How much its strides cost in
/// the caches and the TLB is hard to predict, and so much reuse makes packing cheap.
const IN_PLACE_MARGIN: f64 = 0.96;
const MUCH_REUSE: f64 = 256.0;

/// The seconds that a step should take on one thread, by the built-in costs. See [`Rule::estimate`].
pub fn estimate(step: &Step) -> f64 {
    Rule::new(1).estimate(step).seconds
}

/// At most `count` of [`Strategy::all`] on so many threads, the cheapest first, by costs in any unit. There is at least
/// one, and all apply.
pub fn shortlist(step: &Step, isa: Isa, threads: usize, costs: &Costs, count: usize) -> Vec<(Strategy, Work)> {
    let rule = Rule { isa, costs, threads, scratch_bytes: usize::MAX };
    let mut search =
        Search { step, rule, order: None, counts_left: 2 * count.clamp(2, MOST_COUNTS), found: Vec::new() };
    search.count_choices();
    search.listed(count.max(1))
}

/// What [`Rule::estimate`] found. It saves [`Kernel::by_estimate`](crate::Kernel::by_estimate) the same work.
#[derive(Clone, Copy)]
pub struct Estimate {
    /// The step's time on one thread.
    pub seconds: f64,
    choice: Choice,
}

/// How a strategy is picked without timing anything. The pick depends only on the step, these fields and the sizes of
/// the caches.
#[derive(Clone, Copy, Debug)]
pub struct Rule<'a> {
    /// The instruction set.
    pub isa: Isa,
    /// The seconds of each kind of work.
    pub costs: &'a Costs,
    /// The most threads. A step gets one for each [`SECONDS_PER_THREAD`](Self::SECONDS_PER_THREAD) of its estimate.
    pub threads: usize,
    /// The most scratch memory, over all threads.
    pub scratch_bytes: usize,
}

impl Rule<'static> {
    /// With the best instruction set, its built-in costs, and no bound on scratch memory.
    #[inline]
    pub fn new(threads: usize) -> Self {
        let isa = Isa::best();
        Self { isa, costs: Work::seconds(isa), threads, scratch_bytes: usize::MAX }
    }
}

impl Rule<'_> {
    /// The least work that repays one more thread, as measured on two cores.
    pub const SECONDS_PER_THREAD: f64 = 6e-6;

    /// The seconds that a step should take on one thread, from its strides alone. It sees how well the lanes can be
    /// filled, what has to be packed for that, and which cache the tensors fit. It allocates nothing.
    pub fn estimate(&self, step: &Step) -> Estimate {
        self.estimate_in_order(step, None).expect("some strategy applies to every step")
    }

    /// `None` if no strategy keeps to the order.
    pub(crate) fn estimate_in_order(&self, step: &Step, order: Option<&Order>) -> Option<Estimate> {
        let sketch = Sketch::new(step, self.isa, self.costs);
        let (choice, seconds) = sketch.best(order.map(Order::is_along_lanes))?;
        Some(Estimate { seconds: seconds + sketch.traffic(seconds), choice })
    }

    /// The strategy for a step, and its schedule; `None` if none keeps to the order. A short step takes its estimate's
    /// choice, and a long one the best of a few that are counted in full.
    #[inline]
    pub(crate) fn pick(
        &self,
        step: &Step,
        order: Option<&Order>,
        estimate: Estimate,
    ) -> Option<(Strategy, Box<Packing>)> {
        let (Estimate { seconds, choice }, rule) = (estimate, self.for_seconds(estimate.seconds));
        let affordable = |share: f64| (share * seconds / rule.threads as f64 / COUNT_SECONDS) as usize;
        if affordable(FEW_SHARE) < FEW_COUNTS {
            let strategy = rule.strategy(choice);
            // The estimate does not hold for blocks that had to shrink, so that case is counted.
            let free = Strategy { blocks: Blocks::default(), ..strategy };
            // The estimate may be another step's.
            if free.applies(step)
                && let Some(packing) =
                    schedule(step, &free, self.isa, order).filter(|it| it.scratch.total() <= self.scratch_bytes)
            {
                return Some((free, packing));
            }
        }
        let strategy = rule.searched(step, order, affordable(PLANNING_SHARE).clamp(FEW_COUNTS, MOST_COUNTS))?;
        Some((strategy, schedule(step, &strategy, self.isa, order)?))
    }

    #[inline(never)]
    fn searched(self, step: &Step, order: Option<&Order>, counts: usize) -> Option<Strategy> {
        let mut search = Search { step, rule: self, order, counts_left: counts - counts / 3, found: Vec::new() };
        search.count_choices();
        search.counts_left += counts / 3;
        search.count_variants();
        search.found.first().map(|it| it.strategy).or_else(|| search.plainest())
    }

    pub(crate) fn candidates(&self, step: &Step, order: &Order, count: usize) -> Vec<(Strategy, Work)> {
        let rule = self.for_seconds(self.estimate_in_order(step, Some(order)).map_or(0.0, |it| it.seconds));
        let mut search = Search { step, rule, order: Some(order), counts_left: MOST_COUNTS / 4, found: Vec::new() };
        search.count_choices();
        search.counts_left += MOST_COUNTS / 2;
        search.count_variants();
        search.listed(count)
    }

    /// The rule with as many threads as a step of this length repays.
    #[inline]
    fn for_seconds(&self, seconds: f64) -> Self {
        Self { threads: self.threads.min((seconds / Self::SECONDS_PER_THREAD) as usize).max(1), ..*self }
    }

    #[inline]
    fn strategy(&self, choice: Choice) -> Strategy {
        self.bounded(Strategy::plain(choice.form, choice.swapped, choice.packed()))
    }

    #[inline]
    fn bounded(&self, strategy: Strategy) -> Strategy {
        Strategy {
            threads: self.threads,
            blocks: Blocks { scratch_bytes: self.scratch_bytes, ..strategy.blocks },
            ..strategy
        }
    }
}

struct Search<'a> {
    step: &'a Step,
    rule: Rule<'a>,
    order: Option<&'a Order>,
    counts_left: usize,
    /// The cheapest first.
    found: Vec<Counted>,
}

struct Counted {
    strategy: Strategy,
    work: Work,
    /// Its cost, over the margin that it has to win by.
    cost: f64,
    margin: f64,
}

impl Search<'_> {
    /// Counts the sketch's choices, the likeliest first.
    fn count_choices(&mut self) {
        let (sketch, mut choices, mut least) =
            (Sketch::new(self.step, self.rule.isa, self.rule.costs), Vec::new(), f64::INFINITY);
        // Under an order or a bound, the cheapest may well be ruled out.
        let is_free = self.order.is_none() && self.rule.scratch_bytes == usize::MAX;
        let traffic = sketch.traffic(0.0);
        sketch.visit(self.order.map(Order::is_along_lanes), &mut |choice, cost| {
            choices.push((choice, cost));
            least = least.min(cost);
            [if is_free { HOPELESS_SKETCH * least + traffic } else { f64::INFINITY }; 2]
        });
        sort_by_key(&mut choices, |it| it.1);
        let limit = HOPELESS_SKETCH * least + traffic;
        for (choice, cost) in choices {
            if self
                .found
                .first()
                .is_some_and(|best| self.counts_left == 0 || cost > limit.max(best.cost * self.rule.threads as f64))
            {
                break;
            }
            self.count(self.rule.strategy(choice), 1.0);
        }
    }

    /// Varies the leaders' packing, their blocks, their prefetching and streaming, and their blocks again.
    fn count_variants(&mut self) {
        for (round, leaders) in [1 + self.counts_left / 5, 1, 2, 2].into_iter().enumerate() {
            let leaders: Vec<_> = self.found.iter().take(leaders).map(|it| (it.strategy, it.margin)).collect();
            for (leader, margin) in leaders {
                let others: Vec<_> = match round {
                    0 => leader.with_other_packing(self.step).collect(),
                    2 => leader.with_other_traffic(self.step).collect(),
                    _ => leader.with_other_blocks(self.step).collect(),
                };
                for other in others {
                    if self.counts_left > 0 && self.found.iter().all(|it| it.strategy != other) {
                        self.count(
                            other,
                            margin
                                * if (other.streams, other.fetches) != (leader.streams, leader.fetches) {
                                    TRAFFIC_MARGIN
                                } else {
                                    MARGIN
                                },
                        );
                    }
                }
            }
        }
    }

    fn count(&mut self, strategy: Strategy, margin: f64) {
        let packing = schedule(self.step, &strategy, self.rule.isa, self.order);
        let Some(packing) = packing.filter(|it| it.scratch.total() <= self.rule.scratch_bytes) else { return };
        let work = Work::count(&packing);
        self.counts_left = self.counts_left.saturating_sub(1);
        // Other sizes often cut a step into the same blocks.
        if self.found.iter().all(|it| it.work != work) {
            let is_risky = |&operand: &usize| {
                let tensor = strategy.tensors()[operand];
                !strategy.packed[operand]
                    && self.step.bytes(tensor) > strategy.blocks.far_bytes as f64
                    && self.step.terms() >= MUCH_REUSE * self.step.elements(tensor)
            };
            let risks = [A, B].iter().filter(|it| is_risky(it)).fold(1.0, |risk, _| risk * IN_PLACE_MARGIN);
            let is_packed_dot = strategy.form == Form::Dot && strategy.packed != [false; 3] && self.order.is_none();
            let cost =
                work.cost(self.rule.costs) / (margin * risks * if is_packed_dot { PACKED_DOT_MARGIN } else { 1.0 });
            self.found
                .insert(self.found.partition_point(|it| it.cost <= cost), Counted { strategy, work, cost, margin });
        }
    }

    /// The strategy that needs least scratch memory.
    fn plainest(&self) -> Option<Strategy> {
        let all = Strategy::all().filter(|it| it.applies(self.step)).map(|it| self.rule.bounded(it));
        let scheduled =
            all.filter_map(|it| Some((schedule(self.step, &it, self.rule.isa, self.order)?.scratch.total(), it)));
        scheduled.min_by_key(|it| it.0).map(|it| it.1)
    }

    fn listed(self, count: usize) -> Vec<(Strategy, Work)> {
        let limit = self.found.first().map_or(0.0, |best| HOPELESS_COUNT * best.cost);
        let hopeful = self.found.iter().enumerate().take_while(|(index, it)| *index == 0 || it.cost <= limit);
        hopeful.take(count).map(|(_, it)| (it.strategy, it.work)).collect()
    }
}

impl Strategy {
    /// Whether the ways in which it deals with memory can matter to a step of this size.
    pub fn suits_the_size(&self, step: &Step) -> bool {
        let bytes = [A, B, OUT].map(|tensor| step.bytes(tensor));
        let (all, usual) =
            (bytes.iter().sum::<f64>(), Blocks { scratch_bytes: self.blocks.scratch_bytes, ..Blocks::default() });
        let far = caches(all).shared as f64 / 2.0;
        (self.blocks == usual || all > usual.middle_bytes as f64)
            && (!self.fetches || all > far)
            && (!self.streams
                || bytes[OUT] > far && bytes[OUT] > all / 3.0
                || all > 2.0 * far && bytes[OUT] > all / 64.0)
    }

    /// Those that pack neither operand, or both.
    fn with_other_packing(self, step: &Step) -> impl Iterator<Item = Self> {
        let other = move |packs| Self { packed: [packs, packs, self.packed[OUT]], ..self };
        self.others(step, [false, true].into_iter().map(other))
    }

    /// Those that prefetch or stream otherwise, and suit the step.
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
