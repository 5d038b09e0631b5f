//! Why tuning could not start, go on or give a result.

use std::fmt;
use std::path::PathBuf;

/// What went wrong with a space, a search or a log.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("axis `{axis}` {problem}")]
    Axis { axis: String, problem: String },
    #[error("the space is empty: {cause}")]
    EmptySpace { cause: String },
    #[error("{what} has length {found}, but should have {expected}")]
    Length { what: String, expected: usize, found: usize },
    #[error("{setting} {problem}")]
    Setting { setting: &'static str, problem: String },
    #[error("{config} is not a feasible point of the space")]
    Infeasible { config: String },
    #[error("there is no best point: none of {trials} trials succeeded{}", cause.as_ref().map_or(String::new(), |it| format!("; the first failed with: {it}")))]
    NoBest { trials: usize, cause: Option<String> },
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    #[error("{} is damaged at line {line}: {problem}; it is left as it is", path.display())]
    DamagedLog { path: PathBuf, line: usize, problem: String },
    #[error("{} is the log of another search: {difference}; it is left as it is", path.display())]
    ForeignLog { path: PathBuf, difference: String },
    #[error("the saved state cannot be read: {problem}")]
    State { problem: String },
    #[error("the search needs {bytes} bytes of memory, which cannot be had")]
    Memory { bytes: usize },
    #[error("a trial cannot be isolated: {problem}")]
    Isolation { problem: String },
    #[error(transparent)]
    Device(Box<dyn std::error::Error + Send + Sync>),
}

/// The message, since this is what `unwrap` and `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error {
    pub(crate) fn axis(name: &str, problem: impl Into<String>) -> Self {
        Self::Axis { axis: name.into(), problem: problem.into() }
    }

    pub(crate) fn check_length(what: &str, expected: usize, found: usize) -> Result<(), Self> {
        if expected == found { Ok(()) } else { Err(Self::Length { what: what.into(), expected, found }) }
    }

    pub(crate) fn require(holds: bool, setting: &'static str, problem: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::Setting { setting, problem: problem.into() }) }
    }
}
