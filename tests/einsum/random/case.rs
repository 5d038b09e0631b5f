//! A contraction, how its tensors lie in memory, and how it is planned and called.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::tensor::{Axis, Spacing};
use crate::reference::{letter, turns};

/// A kind of contraction.
#[derive(Clone)]
pub struct Family {
    pub operands: RangeInclusive<usize>,
    pub rank: RangeInclusive<usize>,
    pub extents: &'static [usize],
    /// An operand draws from so many labels, which begin `drift` after those of the one before.
    pub labels: usize,
    pub drift: usize,
    /// Extents are lowered until the plain loops have no more terms than this.
    pub terms: f64,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub extents: Vec<usize>,
    pub inputs: Vec<Input>,
    pub output: Vec<Axis>,
    pub planning: Planning,
    pub types: Index,
    pub threads: usize,
    /// Positions among the values of `alpha` and `beta`.
    pub factors: [Index; 2],
}

#[derive(Clone, Debug)]
pub struct Input {
    pub axes: Vec<Axis>,
    pub conjugated: bool,
    /// A position among the powers of two that it is multiplied by for `eval_scaled`.
    pub power: Index,
}

#[derive(Clone, Debug)]
pub struct Planning {
    /// For each step of a given path, the first of two neighbours in the list of the tensors that are left.
    pub path: Option<Vec<Index>>,
    pub sliced: Vec<Index>,
    /// A memory limit, in sixteenths of the peak without one.
    pub sixteenths: Option<usize>,
    pub scaled: bool,
    /// Where the slices are cut into two parts.
    pub cut: Index,
}

impl Family {
    pub fn cases(self) -> impl Strategy<Value = Case> {
        let axis = (0..self.labels, prop::bool::weighted(0.04), any::<u8>(), Spacing::any())
            .prop_map(|(label, broadcasts, place, spacing)| Axis { label, broadcasts, place, spacing });
        let input = (vec(axis.clone(), self.rank.clone()), any::<bool>(), any::<Index>())
            .prop_map(|(axes, conjugated, power)| Input { axes, conjugated, power });
        let most = *self.operands.end();
        let planning = (
            option::weighted(0.3, vec(any::<Index>(), most)),
            prop_oneof![2 => Just(Vec::new()), 1 => vec(any::<Index>(), 1..=3)],
            option::weighted(0.25, 1..=20_usize),
            prop::bool::weighted(0.3),
            any::<Index>(),
        )
            .prop_map(|(path, sliced, sixteenths, scaled, cut)| Planning {
                path,
                sliced,
                sixteenths,
                scaled,
                cut,
            });
        let extents = vec(select(self.extents), self.labels + self.drift * most);
        let (inputs, output) = (vec(input, self.operands.clone()), vec(axis, 0..=*self.rank.end() + 1));
        (extents, inputs, output, planning, any::<Index>(), select(&[1, 1, 2, 3, 5][..]), any::<[Index; 2]>()).prop_map(
            move |(extents, inputs, output, planning, types, threads, factors)| {
                self.mend(Case { extents, inputs, output, planning, types, threads, factors })
            },
        )
    }

    /// Makes a drawn case valid, and small enough.
    fn mend(&self, mut case: Case) -> Case {
        for (operand, input) in case.inputs.iter_mut().enumerate() {
            input.axes.iter_mut().for_each(|axis| axis.label += operand * self.drift);
        }
        let mut unused = case.labels();
        case.output.retain(|axis| unused.remove(&axis.label));
        case.output.truncate(64);
        let mut loops: Vec<Vec<_>> = case.inputs.iter().map(|it| it.axes.iter().map(|it| it.label).collect()).collect();
        let labels_of = |turn: &String| case.labels().into_iter().filter(|&it| turn.contains(letter(it))).collect();
        loops.extend(turns(&case.equation()).iter().map(labels_of));
        for labels in loops {
            while labels.iter().map(|&label| case.extents[label].max(1) as f64).product::<f64>() > self.terms {
                let largest = *labels.iter().max_by_key(|&&label| case.extents[label]).unwrap();
                case.extents[largest] -= case.extents[largest].div_ceil(5);
            }
        }
        case
    }
}

impl Case {
    pub fn labels(&self) -> BTreeSet<usize> {
        self.inputs.iter().flat_map(|input| &input.axes).map(|axis| axis.label).collect()
    }

    pub fn equation(&self) -> String {
        let term = |axes: &[Axis]| axes.iter().map(|axis| letter(axis.label)).collect::<String>();
        let terms: Vec<_> = self.inputs.iter().map(|input| term(&input.axes)).collect();
        format!("{}->{}", terms.join(","), term(&self.output))
    }

    pub fn shapes(&self) -> Vec<Vec<usize>> {
        let shape = |Input { axes, .. }: &Input| {
            let broadcasts = |label| axes.iter().any(|axis| axis.label == label && axis.broadcasts);
            axes.iter().map(|axis| if broadcasts(axis.label) { 1 } else { self.extents[axis.label] }).collect()
        };
        self.inputs.iter().map(shape).collect()
    }

    /// The SSA steps of the given path.
    pub fn path(&self) -> Option<Vec<[usize; 2]>> {
        let (count, picks) = (self.inputs.len(), self.planning.path.as_ref()?);
        let mut left: Vec<_> = (0..count).collect();
        let step = |(result, pick): (usize, &Index)| {
            let first = pick.index(left.len() - 1);
            [std::mem::replace(&mut left[first], result), left.remove(first + 1)]
        };
        Some((count..2 * count - 1).zip(picks).map(step).collect())
    }

    pub fn sliced(&self) -> BTreeSet<char> {
        let labels: Vec<_> = self.labels().into_iter().filter(|&label| self.extents[label] > 0).collect();
        self.planning.sliced.iter().filter(|_| !labels.is_empty()).map(|pick| letter(*pick.get(&labels))).collect()
    }

    /// The most bits that any sum on any path can need, with a factor on it.
    pub fn bits(&self) -> f64 {
        let summed = self.labels().into_iter().filter(|&label| self.output.iter().all(|axis| axis.label != label));
        let terms: f64 = summed.map(|label| (self.extents[label].max(1) as f64).log2()).sum();
        terms + 3_f64.log2() * (self.inputs.len() + 2) as f64
    }
}
