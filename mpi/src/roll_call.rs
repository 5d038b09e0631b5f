//! The one exchange with which all communication begins. Ranks that have come to different calls thus still meet, and
//! all get an error where they would have waited for ever or added up the wrong things.

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

use crate::Error;

/// What a rank is about to do.
#[derive(Clone, Copy)]
pub(crate) enum Point {
    Share,
    Begin,
    Sum,
    Finish,
}

const POINTS: [&str; 4] = ["shares a plan", "begins an evaluation", "has its slices' sum", "has finished"];

/// Each rank's value, if all are at this point.
pub(crate) fn roll_call(ranks: &SimpleCommunicator, point: Point, value: i64) -> Result<Vec<i64>, Error> {
    let mut answers = vec![[0_i64; 2]; ranks.size() as usize];
    ranks.all_gather_into(&[point as i64, value][..], answers.as_flattened_mut());
    let name = |rank: usize| POINTS[answers[rank][0] as usize];
    match answers.iter().position(|answer| answer[0] != answers[0][0]) {
        Some(rank) => Err(Error::OutOfStep { first: name(0), rank, other: name(rank) }),
        None => Ok(answers.iter().map(|answer| answer[1]).collect()),
    }
}
