//! The ways in which two values of an axis can be alike.

use crate::space::{Axis, Domain};

/// The weight that the axes share before any trial.
const TOTAL_PRIOR: f64 = 1.4;

/// The values from which an axis is long enough to have a slope.
const LONG_AXIS: usize = 10;

/// One of them. Each gives a distance from 0 to 1.
#[derive(Clone, Debug)]
enum Likeness {
    Equality,
    /// A number for each value: its rank, its logarithm, or whether it is a power of two.
    Scale(Vec<f64>),
    /// The same, squared, which lets the model follow a slope along a long axis.
    Slope(Vec<f64>),
    /// The position on a continuous axis, and its square, which makes the model smooth.
    Position {
        squared: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Feature {
    pub(super) axis: usize,
    likeness: Likeness,
    /// Its weight before any trial.
    pub(super) prior: f64,
}

impl Feature {
    /// Those of every axis that has more than one value, axis by axis.
    pub(super) fn all(domain: &Domain) -> Vec<Self> {
        let varied = domain.axes.iter().enumerate().filter(|(_, axis)| axis.count() != Some(1));
        let share = TOTAL_PRIOR / varied.clone().count() as f64;
        let of_axis = |(axis, it)| {
            likenesses(it).into_iter().map(move |(likeness, part)| Self { axis, likeness, prior: share * part })
        };
        varied.flat_map(of_axis).collect()
    }

    /// What [`distance`](Self::distance) compares of a coordinate.
    pub(super) fn encode(&self, axis: &Axis, coordinate: f64) -> f64 {
        match &self.likeness {
            Likeness::Equality => coordinate,
            Likeness::Scale(numbers) | Likeness::Slope(numbers) => numbers[coordinate as usize],
            Likeness::Position { .. } => axis.unit(coordinate),
        }
    }

    #[inline(always)]
    pub(super) fn distance(&self, x: f64, y: f64) -> f64 {
        let gap = (x - y).abs();
        match self.likeness {
            Likeness::Slope(_) | Likeness::Position { squared: true } => gap * gap,
            _ if gap > 1.0 => 1.0,
            _ => gap,
        }
    }
}

/// Each with its part of the axis's weight.
fn likenesses(axis: &Axis) -> Vec<(Likeness, f64)> {
    if axis.count().is_none() {
        return vec![(Likeness::Position { squared: true }, 3.0), (Likeness::Position { squared: false }, 0.05)];
    }
    let numbers: Option<Vec<f64>> =
        axis.labels.iter().map(|label| label.parse().ok().filter(|it: &f64| it.is_finite())).collect();
    let Some(numbers) = numbers.filter(|numbers| numbers.len() > 2) else { return vec![(Likeness::Equality, 0.5)] };
    let mut sorted = numbers.clone();
    sorted.sort_by(f64::total_cmp);
    let scale = |number: &dyn Fn(f64) -> f64| {
        let (low, high) = numbers
            .iter()
            .map(|&it| number(it))
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), it| (low.min(it), high.max(it)));
        ((high - low).is_normal())
            .then(|| numbers.iter().map(|&it| (number(it) - low) / (high - low)).collect::<Vec<_>>())
    };
    let power_of_two = |number: f64| f64::from(number >= 1.0 && number.log2().fract() == 0.0);
    let ranks = scale(&|number| sorted.partition_point(|&it| it < number) as f64);
    let all = [
        (Some(Likeness::Equality), 0.15),
        (ranks.clone().filter(|_| numbers.len() >= LONG_AXIS).map(Likeness::Slope), 0.5),
        (ranks.map(Likeness::Scale), 0.4),
        (scale(&f64::ln).filter(|_| sorted[0] > 0.0).map(Likeness::Scale), 0.4),
        (scale(&power_of_two).map(Likeness::Scale), 0.25),
    ];
    all.into_iter().filter_map(|(likeness, part)| Some((likeness?, part))).collect()
}
