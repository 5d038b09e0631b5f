//! Why a job cannot go on.

/// Why a job cannot go on.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error(transparent)]
    Einfold(#[from] einfold::Error),
    #[error("MPI has been started before in this process")]
    Started,
    #[error("this MPI library does not allow other threads beside it")]
    Threads,
    #[error(
        "ranks 0 and {rank} have different plans or element types; \
         a timed search differs between ranks, so make its plan with `Job::share_plan`"
    )]
    DifferentPlans { rank: usize },
    #[error("rank 0 {first}, but rank {rank} {other}: one of them has failed, or skipped a call")]
    OutOfStep { first: &'static str, rank: usize, other: &'static str },
    #[error("an earlier call has failed on this rank, so the job cannot go on")]
    AfterFailure,
}

impl std::fmt::Debug for Error {
    /// The message, since this is what `main` prints.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // In one piece, so that the messages of several ranks do not run into each other.
        f.write_str(&self.to_string())
    }
}
