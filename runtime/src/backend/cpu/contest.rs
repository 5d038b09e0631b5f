//! Kernels that give the same bits, competing on the caller's own data until the fastest is known.
//!
//! A cost model cannot foresee every processor, or which cache a call finds its operands in. So a long step is compiled in a
//! few ways, and its first runs take turns. No run is added for the sake of timing.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use einfold_cpu::Kernel;

/// A kernel that writes past the caches must take this share of another's time to beat it, because it leaves the result's
/// reader to fetch all of it from memory.
const STREAMING_MARGIN: f64 = 0.93;

/// A kernel keeps its turn for at least so many seconds.
const TURN_SECONDS: f64 = 3e-4;

/// The first leader's turns before any challenge. The first of them finds the caches cold and the output's pages missing.
const OPENING_TURNS: usize = 3;

/// A challenger takes the lead with this share of the leader's time, and gets another turn with less than the second.
const WINS: f64 = 0.98;
const CLOSE: f64 = 1.04;

/// The most challenges by one kernel.
const CHANCES: u8 = 2;

pub(crate) struct Contest {
    /// The first is the rule's choice.
    kernels: Vec<Kernel>,
    /// Copies of the standing. Any kernel gives the right result, so none of these orders other memory.
    leader: AtomicUsize,
    running: AtomicUsize,
    settled: AtomicBool,
    standing: Mutex<Standing>,
}

impl Contest {
    /// It ends early if a leader's run takes at most so many seconds.
    pub(crate) fn new(chosen: Kernel, others: Vec<Kernel>, enough: f64) -> Self {
        let kernels: Vec<_> = [chosen].into_iter().chain(others).collect();
        let standing = Mutex::new(Standing::new(kernels.iter().map(|it| it.strategy().streams).collect(), enough));
        Self {
            kernels,
            leader: AtomicUsize::new(0),
            running: AtomicUsize::new(0),
            settled: AtomicBool::new(false),
            standing,
        }
    }

    pub(crate) fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The fastest so far.
    pub(crate) fn leader(&self) -> &Kernel {
        &self.kernels[self.leader.load(Relaxed)]
    }

    /// Whether the leader has no challenger left.
    pub(crate) fn is_settled(&self) -> bool {
        self.settled.load(Relaxed)
    }

    /// Gives `run` the kernel whose turn it is.
    pub(crate) fn with_kernel(&self, run: impl FnOnce(&Kernel)) {
        let index = self.running.load(Relaxed);
        let (kernel, start) = (&self.kernels[index], (!self.is_settled()).then(Instant::now));
        run(kernel);
        let Some(start) = start else { return };
        let seconds = start.elapsed().as_secs_f64() / if kernel.strategy().streams { STREAMING_MARGIN } else { 1.0 };
        // To lose one timing is better than to wait, which in a forked child could be for ever.
        let Ok(mut standing) = self.standing.try_lock() else { return };
        standing.record(index, seconds);
        self.leader.store(standing.leader, Relaxed);
        self.running.store(standing.running, Relaxed);
        self.settled.store(standing.is_settled(), Relaxed);
    }
}

/// The leader and the challengers alternate. Each is compared with the leader's latest turns, since a machine's
/// speed drifts.
struct Standing {
    leader: usize,
    /// Its seconds for a run, in its last two turns.
    latest: [f64; 2],
    /// A leader whose run takes no more seconds is not challenged.
    enough: f64,
    /// It never grows, so nothing is allocated.
    challengers: VecDeque<usize>,
    chances: Vec<u8>,
    /// Whether each kernel writes past the caches, and whether the last run did.
    streams: Vec<bool>,
    streamed: bool,
    running: usize,
    /// The turns that are over, and the seconds and runs of this one.
    turns: usize,
    seconds: f64,
    runs: u32,
}

impl Standing {
    fn new(streams: Vec<bool>, enough: f64) -> Self {
        let (kernels, streamed) = (streams.len(), streams[0]);
        let (challengers, chances) = ((1..kernels).collect(), vec![CHANCES; kernels]);
        Self {
            leader: 0,
            latest: [f64::INFINITY; 2],
            enough,
            challengers,
            chances,
            streams,
            streamed,
            running: 0,
            turns: 0,
            seconds: 0.0,
            runs: 0,
        }
    }

    fn is_settled(&self) -> bool {
        self.running == self.leader && self.challengers.is_empty()
    }

    fn record(&mut self, kernel: usize, seconds: f64) {
        // Another thread has ended that turn.
        if kernel != self.running {
            return;
        }
        // Cached stores leave their cost to the next run, so the first after a change in this says nothing of its own kernel.
        if std::mem::replace(&mut self.streamed, self.streams[kernel]) != self.streamed {
            return;
        }
        (self.seconds, self.runs) = (self.seconds + seconds, self.runs + 1);
        if self.seconds < TURN_SECONDS {
            return;
        }
        let seconds = std::mem::take(&mut self.seconds) / f64::from(std::mem::take(&mut self.runs));
        self.turns += 1;
        if kernel != self.leader {
            return self.challenge(kernel, seconds);
        }
        self.latest = [self.latest[1], seconds];
        if seconds <= self.enough {
            self.challengers.clear();
        }
        if self.turns >= OPENING_TURNS {
            self.running = self.challengers.pop_front().unwrap_or(kernel);
        }
    }

    fn challenge(&mut self, challenger: usize, seconds: f64) {
        let ratio = seconds / self.latest[0].min(self.latest[1]);
        self.chances[challenger] -= 1;
        let mut loser = challenger;
        if ratio < WINS {
            (loser, self.leader, self.latest) = (self.leader, challenger, [seconds; 2]);
        }
        // A leader that loses may only have been disturbed.
        if ratio < CLOSE && self.chances[loser] > 0 {
            self.challengers.push_back(loser);
        }
        self.running = self.leader;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The winner, and how often each kernel ran, if `seconds(kernel, run)` is what a run takes.
    fn play<const N: usize>(streams: [bool; N], mut seconds: impl FnMut(usize, usize) -> f64) -> (usize, [usize; N]) {
        let (mut standing, mut runs) = (Standing::new(streams.into(), 2e-6), [0; N]);
        for run in 0..10_000 {
            if standing.is_settled() {
                return (standing.leader, runs);
            }
            runs[standing.running] += 1;
            standing.record(standing.running, seconds(standing.running, run));
        }
        panic!("the contest does not end");
    }

    #[test]
    fn the_fastest_wins_and_a_slow_one_runs_once() {
        let (winner, runs) = play([false; 4], |kernel, _| [10e-3, 14e-3, 7e-3, 9e-3][kernel]);
        assert_eq!((winner, runs[1], runs[3]), (2, 1, 1));
    }

    #[test]
    fn a_leader_at_the_peak_is_not_challenged() {
        assert_eq!(play([false; 3], |kernel, _| [1e-6, 1e-7, 1e-7][kernel]).1[1..], [0, 0]);
    }

    #[test]
    fn the_rules_choice_keeps_a_tie() {
        assert_eq!(play([false; 3], |kernel, _| [1e-5, 0.99e-5, 1.01e-5][kernel]).0, 0);
    }

    #[test]
    fn a_disturbed_leader_comes_back() {
        assert_eq!(play([false; 3], |kernel, run| if run < 3 { 50e-3 } else { [10e-3, 12e-3, 13e-3][kernel] }).0, 0);
    }

    #[test]
    fn a_kernel_does_not_pay_for_the_stores_of_another() {
        let mut last = 0;
        let seconds = |kernel: usize, _| [6e-3, 8e-3][kernel] + [7e-3, 0.0][std::mem::replace(&mut last, kernel)];
        assert_eq!(play([false, true], seconds).0, 1);
    }

    #[test]
    fn it_ends_although_every_run_is_faster_than_the_last() {
        let (_, runs) = play([false; 5], |_, run| 0.9_f64.powi(run as i32));
        assert!(runs.iter().sum::<usize>() <= OPENING_TURNS + 2 * 5 * usize::from(CHANCES));
    }
}
