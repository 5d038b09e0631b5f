//! Networks that other programs describe.

use std::path::Path;

use einfold_planner::Equation;
use serde::Deserialize;
use serde_json::Number;

use super::{invalid, parse, per_operand, read, within};
use crate::Error;

/// A tensor network without its data, as a JSON file describes it.
///
/// The file is an object with `inputs` (each tensor's integer labels), `output`, `sizes` (the extents of labels 0, 1, …)
/// and perhaps a `name`. Other fields are ignored.
///
/// ```
/// use einfold::{NetworkFile, Plan};
///
/// let network = NetworkFile::from_json(r#"{"inputs": [[0, 1], [1, 2]], "output": [0, 2], "sizes": [4, 5, 6]}"#)?;
/// assert_eq!(Plan::new(&network.equation, &network.shapes)?.products(), Some(120));
/// # Ok::<(), einfold::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NetworkFile {
    /// What the file calls it.
    pub name: Option<String>,
    /// Its labels are named by the file's numbers.
    pub equation: Equation,
    /// One for each tensor.
    pub shapes: Vec<Vec<usize>>,
}

impl NetworkFile {
    /// Reads a network.
    ///
    /// # Errors
    /// With the line and column, or the field, that is not valid.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(expecting = "a network, which is an object with `inputs`, `output` and `sizes`")]
        struct Fields {
            name: Option<String>,
            #[serde(deserialize_with = "per_operand")]
            inputs: Vec<Vec<Whole>>,
            output: Vec<Whole>,
            sizes: Vec<Whole>,
        }

        let Fields { name, inputs, output, sizes } = parse(text)?;
        let numbers = |list: Vec<Whole>| list.into_iter().map(|whole| whole.0).collect::<Vec<_>>();
        let (inputs, sizes): (Vec<_>, _) = (inputs.into_iter().map(numbers).collect(), numbers(sizes));
        let equation = Equation::from_labels(&inputs, &numbers(output)).map_err(invalid)?;
        let shape = |(tensor, labels): (usize, &Vec<usize>)| {
            let missing =
                |label| format!("tensor {tensor} has label {label}, but there are only {} sizes", sizes.len());
            labels
                .iter()
                .map(|&label| sizes.get(label).copied().ok_or_else(|| within("sizes", missing(label))))
                .collect()
        };
        Ok(Self { name, equation, shapes: inputs.iter().enumerate().map(shape).collect::<Result<_, _>>()? })
    }

    /// As [`from_json`](Self::from_json), from a file.
    ///
    /// # Errors
    /// Also if the file cannot be read.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        read(path.as_ref(), Self::from_json)
    }
}

/// A label or an extent. Programs that hold these in arrays of floats write them with a point.
#[derive(Deserialize)]
#[serde(try_from = "Number")]
struct Whole(usize);

impl TryFrom<Number> for Whole {
    type Error = String;

    fn try_from(number: Number) -> Result<Self, String> {
        let is_exact = |float: &f64| float.fract() == 0.0 && (0.0..2_f64.powi(53)).contains(float);
        let whole = number.as_u64().or_else(|| number.as_f64().filter(is_exact).map(|float| float as u64));
        let whole = whole.and_then(|whole| whole.try_into().ok());
        whole.map(Self).ok_or_else(|| format!("`{number}` is not a whole number that can be a label or an extent"))
    }
}
