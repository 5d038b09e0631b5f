//! Why an evaluation was refused.

use einfold_planner::{EquationError, ShapeError};

use crate::ViewError;

/// Why an einsum was refused. The output is untouched.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    Equation(#[from] EquationError),
    #[error(transparent)]
    Shape(#[from] ShapeError),
    #[error(transparent)]
    View(#[from] ViewError),
    #[error("operand {operand} has shape {found:?}, but the plan was made for {expected:?}")]
    OperandShape { operand: usize, expected: Vec<usize>, found: Vec<usize> },
    #[error("the output has shape {found:?}, but the result `{term}` has shape {expected:?}")]
    OutputShape { term: String, expected: Vec<usize>, found: Vec<usize> },
    #[error("{what} would have shape {shape:?}, which is too large to address")]
    TooLarge { what: &'static str, shape: Vec<usize> },
    #[error(
        "not enough memory: the result needs {result} bytes and the intermediates {workspace}, but {}",
        available.map_or("the allocator refused them".into(), |bytes| format!("only {bytes} are available"))
    )]
    Memory { result: usize, workspace: usize, available: Option<u64> },
}
