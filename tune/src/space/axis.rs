//! One axis: its values as the search sees them.

use std::ops::RangeInclusive;

use rand::RngExt;
use rustc_hash::FxHashSet;

use crate::{Error, Rng};

/// The most values on an axis.
pub(crate) const MAX_VALUES: usize = 1_000_000;

/// A continuous axis. See [`uniform`] and [`log_uniform`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    low: f64,
    high: f64,
    logarithmic: bool,
}

/// A continuous axis of `f64` or `f32`, searched evenly.
pub fn uniform(range: RangeInclusive<f64>) -> Interval {
    Interval { low: *range.start(), high: *range.end(), logarithmic: false }
}

/// A continuous axis of positive numbers, searched evenly in their logarithm.
pub fn log_uniform(range: RangeInclusive<f64>) -> Interval {
    Interval { logarithmic: true, ..uniform(range) }
}

impl Interval {
    fn scaled(&self, value: f64) -> f64 {
        if self.logarithmic { value.ln() } else { value }
    }
}

/// A point has one coordinate on each axis: the number of a discrete value, or a continuous value itself.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(crate) name: String,
    /// How each discrete value prints.
    pub(crate) labels: Vec<String>,
    /// For a continuous axis, and whether it is of `f32`.
    interval: Option<(Interval, bool)>,
}

impl Axis {
    pub(super) fn discrete(name: &str, labels: Vec<String>) -> Result<Self, Error> {
        match labels.len() {
            0 => Err(Error::axis(name, "has no values")),
            1..=MAX_VALUES => Ok(Self { name: name.into(), labels, interval: None }),
            _ => Err(Self::too_long(name)),
        }
    }

    pub(super) fn too_long(name: &str) -> Error {
        Error::axis(name, "has more than 1,000,000 values")
    }

    /// Of `f32`, if it is `narrow`.
    pub(super) fn continuous(name: &str, interval: Interval, narrow: bool) -> Result<Self, Error> {
        let [low, high] = [interval.low, interval.high].map(|it| if narrow { f64::from(it as f32) } else { it });
        if !(0.0..f64::INFINITY).contains(&(interval.scaled(high) - interval.scaled(low))) || low > high {
            let needs = if interval.logarithmic { "positive, finite" } else { "finite" };
            return Err(Error::axis(name, format!("needs {needs} ends in order, not {low:?}..={high:?}")));
        }
        Ok(Self { name: name.into(), labels: Vec::new(), interval: Some((Interval { low, high, ..interval }, narrow)) })
    }

    /// How many values it has, unless it is continuous.
    pub(crate) fn count(&self) -> Option<usize> {
        self.interval.is_none().then_some(self.labels.len())
    }

    /// The coordinate at a position from 0 to 1.
    pub(crate) fn at(&self, unit: f64) -> f64 {
        let Some((interval @ Interval { low, high, logarithmic }, narrow)) = self.interval else {
            return (unit * self.labels.len() as f64).floor().clamp(0.0, (self.labels.len() - 1) as f64);
        };
        let scaled = interval.scaled(low) * (1.0 - unit) + interval.scaled(high) * unit;
        let value = if logarithmic { scaled.exp() } else { scaled }.clamp(low, high);
        if narrow { f64::from(value as f32) } else { value }
    }

    /// A coordinate's position from 0 to 1.
    pub(crate) fn unit(&self, coordinate: f64) -> f64 {
        match self.interval {
            Some((it, _)) => (it.scaled(coordinate) - it.scaled(it.low)) / (it.scaled(it.high) - it.scaled(it.low)),
            None => (coordinate + 0.5) / self.labels.len() as f64,
        }
    }

    pub(crate) fn draw(&self, rng: &mut Rng) -> f64 {
        self.at(rng.random())
    }

    pub(crate) fn allows(&self, coordinate: f64) -> bool {
        match self.interval {
            Some((interval, _)) => (interval.low..=interval.high).contains(&coordinate),
            None => coordinate.fract() == 0.0 && (0.0..self.labels.len() as f64).contains(&coordinate),
        }
    }

    pub(crate) fn label(&self, coordinate: f64) -> String {
        match self.interval {
            Some((_, true)) => format!("{:?}", coordinate as f32),
            Some((_, false)) => format!("{coordinate:?}"),
            None => self.labels[coordinate as usize].clone(),
        }
    }

    /// The continuous coordinate that prints so.
    pub(crate) fn parse(&self, label: &str) -> Option<f64> {
        if self.interval?.1 { label.parse::<f32>().ok().map(f64::from) } else { label.parse().ok() }
    }

    /// The axis with this [`description`](Self::description), of which the labels `seen` are known to be values.
    pub(crate) fn described<'a>(name: &str, description: &'a str, seen: impl Iterator<Item = &'a str>) -> Option<Self> {
        if let Some(list) = description.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            let mut labels: Vec<_> = items(list).collect();
            // A `Debug` written by hand may print commas and brackets of its own.
            let mut known: FxHashSet<_> = labels.iter().copied().collect();
            let fenced = format!(", {list}, ");
            let unknown = seen.filter(|&label| known.insert(label));
            // The first that is no value makes the log another space's, so there is no need to look further.
            labels.extend(unknown.take_while(|label| fenced.contains(&format!(", {label}, "))));
            return Self::discrete(name, labels.into_iter().map(String::from).collect()).ok();
        }
        let (kind, range) = description.strip_suffix(')')?.split_once('(')?;
        let (low, high) = range.split_once("..=").and_then(|it| Some((it.0.parse().ok()?, it.1.parse().ok()?)))?;
        let logarithmic = ["uniform", "log_uniform"].iter().position(|&it| it == kind)? == 1;
        // The log does not name the type, but an `f32` prints as one.
        let prints_narrow = |label: &str| label.parse::<f32>().is_ok_and(|it| format!("{it:?}") == label);
        let narrow = [low, high].iter().all(|&it| f64::from(it as f32) == it) && { seen }.all(prints_narrow);
        Self::continuous(name, Interval { low, high, logarithmic }, narrow).ok()
    }

    /// What identifies it in a log.
    pub(crate) fn description(&self) -> String {
        match self.interval {
            Some((Interval { low, high, logarithmic: true }, _)) => format!("log_uniform({low:?}..={high:?})"),
            Some((Interval { low, high, .. }, _)) => format!("uniform({low:?}..={high:?})"),
            None => format!("[{}]", self.labels.join(", ")),
        }
    }
}

/// Cuts a list at the commas that are outside all brackets and quotes.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    let separates = move |character| {
        match (quote, character) {
            _ if std::mem::take(&mut escaped) => {}
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == character => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, ',') => return depth == 0,
            _ => {}
        }
        false
    };
    list.split(separates).map(str::trim)
}
