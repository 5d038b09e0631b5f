//! One axis: its values as the search sees them, and as the user's type.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use rand::RngExt;
use rustc_hash::{FxHashMap, FxHashSet};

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
        let problem = match labels.len() {
            0 => "has no values",
            1..=MAX_VALUES => return Ok(Self { name: name.into(), labels, interval: None }),
            _ => "has more than 1,000,000 values",
        };
        Err(Error::Axis { axis: name.into(), problem: problem.into() })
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
            labels.extend(seen.filter(|&label| known.insert(label) && list.contains(label)));
            return Self::discrete(name, labels.into_iter().map(String::from).collect()).ok();
        }
        let (kind, range) = description.strip_suffix(')')?.split_once('(')?;
        let (low, high) = range.split_once("..=").and_then(|it| Some((it.0.parse().ok()?, it.1.parse().ok()?)))?;
        let logarithmic = ["uniform", "log_uniform"].iter().position(|&it| it == kind)? == 1;
        // The log does not name the type, but an `f32` prints as one.
        let prints_narrow = |label: &str| label.parse::<f32>().is_ok_and(|it| format!("{it:?}") == label);
        let narrow = [low, high].iter().all(|&it| f64::from(it as f32) == it) && { seen }.all(prints_narrow);
        Some(Self {
            name: name.into(),
            labels: Vec::new(),
            interval: Some((Interval { low, high, logarithmic }, narrow)),
        })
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

/// The conversions from and to a coordinate.
type Casts<T> = (fn(f64) -> T, fn(&T) -> f64);

/// An axis of the user's type.
pub struct Values<T> {
    axis: Axis,
    discrete: Vec<T>,
    /// A continuous axis has them.
    casts: Option<Casts<T>>,
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` does not give values of type `{T}`",
    label = "an axis is any `IntoIterator` of its field's type, or for a float `uniform(..)` or `log_uniform(..)`"
)]
pub trait IntoValues<T> {
    fn into_values(self, name: &str) -> Result<Values<T>, Error>;
}

#[diagnostic::do_not_recommend]
impl<T: Debug + PartialEq, I: IntoIterator<Item = T>> IntoValues<T> for I {
    /// A value that is repeated counts once.
    fn into_values(self, name: &str) -> Result<Values<T>, Error> {
        let (mut discrete, mut labels, mut seen) = (Vec::new(), Vec::new(), FxHashMap::<String, usize>::default());
        for (index, value) in self.into_iter().enumerate() {
            let label = format!("{value:?}");
            if index == MAX_VALUES {
                labels.resize(MAX_VALUES + 1, String::new());
                break;
            }
            let first_alike = *seen.entry(label.clone()).or_insert(discrete.len());
            if !discrete[first_alike..].contains(&value) {
                discrete.push(value);
                labels.push(label);
            }
        }
        Ok(Values { axis: Axis::discrete(name, labels)?, discrete, casts: None })
    }
}

macro_rules! continuous {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl IntoValues<$type> for Interval {
            fn into_values(self, name: &str) -> Result<Values<$type>, Error> {
                let (low, high) = (self.low as $type, self.high as $type);
                let interval = Self { low: low.into(), high: high.into(), ..self };
                let length = interval.scaled(interval.high) - interval.scaled(interval.low);
                if !(length >= 0.0 && length.is_finite()) {
                    let needs = if self.logarithmic { "positive, finite" } else { "finite" };
                    return Err(Error::Axis { axis: name.into(), problem: format!("needs {needs} ends in order, not {low}..={high}") });
                }
                if length == 0.0 {
                    return [low].into_values(name);
                }
                let axis = Axis { name: name.into(), labels: Vec::new(), interval: Some((interval, size_of::<$type>() == 4)) };
                Ok(Values { axis, discrete: Vec::new(), casts: Some((|x| x as $type, |&x| x.into())) })
            }
        }
    )*};
}

continuous!(f32, f64);

impl<T: Clone + Debug + PartialEq + Send + Sync + 'static> Values<T> {
    /// The axis `name`, shared between the closures that the macro writes.
    ///
    /// # Errors
    /// If it has no values or too many, or ends that are not in order.
    pub fn new(name: &str, values: impl IntoValues<T>) -> Result<std::sync::Arc<Self>, Error> {
        values.into_values(name).map(std::sync::Arc::new)
    }

    /// The same without its type.
    pub fn axis(&self) -> Axis {
        self.axis.clone()
    }

    /// The value at a coordinate.
    #[inline]
    pub fn get(&self, coordinate: f64) -> T {
        match self.casts {
            Some((value, _)) => value(coordinate),
            None => self.discrete[coordinate as u32 as usize].clone(),
        }
    }

    /// A value's coordinate, or NaN if it is not on the axis.
    pub fn find(&self, value: &T) -> f64 {
        match self.casts {
            Some((_, coordinate)) => Some(coordinate(value)).filter(|&it| self.axis.allows(it)),
            None => self.discrete.iter().position(|it| it == value).map(|index| index as f64),
        }
        .unwrap_or(f64::NAN)
    }
}
