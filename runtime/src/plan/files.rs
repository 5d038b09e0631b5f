//! Plans and networks as JSON.

use std::fmt::Display;
use std::path::Path;

use einfold_planner::{Equation, Term};
use num_complex::{Complex32, Complex64};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Plan};

const FORMAT: &str = "einfold plan";
const VERSION: u64 = 1;

/// What every version of a saved plan begins with.
#[derive(Deserialize)]
#[serde(expecting = "a saved plan, which is an object")]
struct Header {
    format: Option<String>,
    version: Option<u64>,
}

/// A misspelt field is refused: to leave out the slices or the limit would go unnoticed until memory ran out.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Saved {
    format: String,
    version: u64,
    element: Compute,
    #[serde(deserialize_with = "Option::deserialize")]
    memory_limit: Option<usize>,
    scaled: bool,
    sliced: Vec<String>,
    equation: String,
    shapes: Vec<Vec<usize>>,
    ssa_path: Vec<[usize; 2]>,
}

macro_rules! compute_types {
    ($($scalar:ident $type:ty,)*) => {
        #[derive(Serialize, Deserialize)]
        enum Compute {
            $($scalar,)*
        }

        impl Compute {
            fn of(plan: &Plan) -> Self {
                let types = [$((einfold_cpu::Scalar::$scalar, Self::$scalar),)*];
                types.into_iter().find(|it| it.0 == plan.memory.element).expect("halves count as f32").1
            }

            fn set(self, builder: crate::PlanBuilder<'_>) -> crate::PlanBuilder<'_> {
                match self {
                    $(Self::$scalar => builder.element::<$type>(),)*
                }
            }
        }
    };
}

compute_types!(F32 f32, F64 f64, Complex32 Complex32, Complex64 Complex64, I32 i32, I64 i64,);

impl Plan {
    /// The equation, the shapes, the path, the sliced labels and the memory settings, as versioned JSON. It holds
    /// nothing of this machine.
    pub fn to_json(&self) -> String {
        let saved = Saved {
            format: FORMAT.into(),
            version: VERSION,
            element: Compute::of(self),
            memory_limit: self.memory.limit,
            scaled: self.memory.scaled,
            sliced: self.sliced(),
            equation: self.equation.to_string(),
            shapes: self.shapes.clone(),
            ssa_path: self.path().to_vec(),
        };
        serde_json::to_string(&saved).expect("numbers and strings are JSON") + "\n"
    }

    /// Reads what [`to_json`](Self::to_json) wrote, if it is a plan for this equation and these shapes.
    ///
    /// ```
    /// use einfold::{Equation, Plan};
    ///
    /// let equation: Equation = "ab,bc,cd->ad".parse()?;
    /// let text = Plan::builder(&equation, &[[8, 8]; 3]).sliced(["c"]).build()?.to_json();
    /// assert_eq!(Plan::from_json(&text, &equation, &[[8, 8]; 3])?.sliced(), ["c"]);
    /// assert!(Plan::from_json(&text, &equation, &[[9, 9]; 3]).is_err());
    /// # Ok::<(), einfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// With the line and column, or the field, that is not valid or does not fit.
    pub fn from_json(text: &str, equation: &Equation, shapes: &[impl AsRef<[usize]>]) -> Result<Self, Error> {
        match parse::<Header>(text)? {
            Header { format, .. } if format.as_deref() != Some(FORMAT) => {
                return Err(invalid(format!("it is not a saved plan, whose `format` is \"{FORMAT}\"")));
            }
            Header { version: Some(version), .. } if version != VERSION => {
                return Err(invalid(format!("its `version` is {version}, and this einfold reads version {VERSION}")));
            }
            _ => {}
        }
        let saved: Saved = parse(text)?;
        check_equation(&saved.equation.parse().map_err(|error| within("equation", error))?, equation)?;
        equation.bind(shapes)?;

        let builder = saved.element.set(Self::builder(equation, &saved.shapes));
        let builder = if saved.scaled { builder.scaled() } else { builder };
        let builder = saved.memory_limit.into_iter().fold(builder, |builder, limit| builder.memory_limit(limit));
        let plan = builder.path(&saved.ssa_path).sliced(&saved.sliced).build().map_err(|error| match error {
            Error::Shape(_) => within("shapes", error),
            Error::SlicedLabel { .. } => within("sliced", error),
            Error::LimitTooLow { .. } => within("memory_limit", error),
            _ => within("ssa_path", error),
        })?;
        // Other slices would have other numbers, and parts that were computed elsewhere would no longer add up.
        if plan.sliced().len() > saved.sliced.len() {
            return Err(invalid("its `memory_limit` cannot be met with the labels that it has `sliced`"));
        }
        let shapes: Vec<_> = shapes.iter().map(|shape| shape.as_ref().to_vec()).collect();
        plan.check(&shapes).map_err(|error| within("shapes", error))?;
        Ok(plan)
    }

    /// Writes [`to_json`](Self::to_json) to a file, whose old contents stay if that fails.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        einfold_dispatch::write_whole(path.as_ref(), &self.to_json()).map_err(invalid)
    }

    /// As [`from_json`](Self::from_json), from a file.
    ///
    /// # Errors
    /// Also if the file cannot be read.
    pub fn load(path: impl AsRef<Path>, equation: &Equation, shapes: &[impl AsRef<[usize]>]) -> Result<Self, Error> {
        read(path.as_ref(), |text| Self::from_json(text, equation, shapes))
    }
}

fn check_equation(saved: &Equation, wanted: &Equation) -> Result<(), Error> {
    let (ours, theirs) = (wanted.inputs().len(), saved.inputs().len());
    if ours != theirs {
        return Err(within("equation", format!("the plan was made for {theirs} operands, not {ours}")));
    }
    let terms = |equation: &Equation| -> Vec<String> {
        equation.inputs().iter().chain([equation.output()]).map(|term: &Term| equation.spell(term)).collect()
    };
    let Some((index, (theirs, ours))) =
        terms(saved).into_iter().zip(terms(wanted)).enumerate().find(|(_, (x, y))| x != y)
    else {
        return Ok(());
    };
    let tensor = if index < wanted.inputs().len() { format!("operand {index}") } else { "the output".into() };
    Err(within("equation", format!("{tensor} is `{ours}`, but the plan was made for `{theirs}`")))
}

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
            inputs: Vec<Vec<usize>>,
            output: Vec<usize>,
            sizes: Vec<usize>,
        }

        let Fields { name, inputs, output, sizes } = parse(text)?;
        let equation = Equation::from_labels(&inputs, &output).map_err(invalid)?;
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

fn read<T>(path: &Path, from_json: impl FnOnce(&str) -> Result<T, Error>) -> Result<T, Error> {
    let text = std::fs::read_to_string(path).map_err(invalid);
    text.and_then(|text| from_json(&text)).map_err(|error| in_file(path, error))
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(invalid)
}

fn invalid(cause: impl Display) -> Error {
    Error::File { path: None, cause: cause.to_string() }
}

fn within(field: &str, cause: impl Display) -> Error {
    invalid(format!("in `{field}`: {cause}"))
}

fn in_file(path: &Path, error: Error) -> Error {
    match error {
        Error::File { cause, .. } => Error::File { path: Some(path.into()), cause },
        error => error,
    }
}
