//! The planner's tests, in one binary.

mod case;
mod memory;
mod notation;
mod paths;
mod search;
