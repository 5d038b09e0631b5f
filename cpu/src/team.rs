//! Sharing units of work between the calling thread and helpers from rayon's pool.
//!
//! The caller starts at once and waits only for helpers that have joined in. So a pool that is asleep or busy costs
//! almost nothing, and the caller never runs another of the pool's jobs in the middle of a kernel.

use std::any::Any;
use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

/// How long a helper stays for the next job. It is about what waking a sleeping thread costs.
const LINGER: Duration = Duration::from_micros(100);

/// The units are dealt into at most this many shares.
const SHARES: usize = 16;

/// Calls `work(seat, units)` on up to `threads` threads, each with its own seat below `threads`. Between them their
/// iterators give each number below `units` once. A panic on any of them reaches the caller.
pub fn share(threads: usize, units: usize, work: &(dyn Fn(usize, &mut dyn Iterator<Item = usize>) + Sync)) {
    let threads = threads.min(units).min(FIELD as usize);
    if threads <= 1 {
        return work(0, &mut (0..units));
    }
    // A thread starts on the same share in every call, so that its cache still holds that data, and then helps others.
    let shares = threads.min(SHARES);
    let bound = |share: usize| (units as u128 * share as u128 / shares as u128) as usize;
    let cursors: [Cursor; SHARES] = std::array::from_fn(|_| Cursor(AtomicUsize::new(0)));
    let job = |seat: usize| {
        let mut units = (seat..seat + shares).map(|share| share % shares).flat_map(|share| {
            let (cursor, start, end) = (&cursors[share].0, bound(share), bound(share + 1));
            std::iter::from_fn(move || Some(start + cursor.fetch_add(1, Relaxed)).filter(|&unit| unit < end))
        });
        work(seat, &mut units);
    };
    if TEAM.try_with(|team| team.lead(threads - 1, &job)).is_err() {
        job(0);
    }
}

#[repr(align(128))]
struct Cursor(AtomicUsize);

thread_local! {
    static TEAM: Arc<Team> = Arc::new(Team {
        leader: thread::current().id(),
        state: AtomicU64::new(0),
        job: UnsafeCell::new(&|_| ()),
        helpers: AtomicUsize::new(0),
        panic: Mutex::new(None),
    });
}

type Job<'a> = dyn Fn(usize) + Sync + 'a;

// `Team::state` counts, from the lowest bits: helpers at work, free seats, and jobs so far.
const WORKER: u64 = 1;
const SEAT: u64 = 1 << 16;
const JOB: u64 = 1 << 32;
const FIELD: u64 = SEAT - 1;

fn seats(state: u64) -> u64 {
    (state / SEAT) & FIELD
}

/// One thread's jobs, and the helpers that it has asked for.
struct Team {
    leader: ThreadId,
    state: AtomicU64,
    job: UnsafeCell<*const Job<'static>>,
    /// Helpers that are queued or running. A busy pool's queue thus never grows by more than one team.
    helpers: AtomicUsize,
    /// What a helper's part of the job ended in. Its units are not done, so the leader must not return.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: the leader writes `job` only while no seat is free or taken, and helpers read it only from a seat.
unsafe impl Sync for Team {}
// SAFETY: the job is `Sync`, and is only ever called.
unsafe impl Send for Team {}

impl Team {
    fn lead(self: &Arc<Self>, helpers: usize, job: &Job<'_>) {
        let state = self.state.load(Acquire);
        if !state.is_multiple_of(JOB) {
            // A job of this team is calling.
            return job(0);
        }
        // SAFETY: no seat is free or taken, and `Close` waits for the last helper before `job`'s lifetime ends.
        unsafe { *self.job.get() = std::mem::transmute::<*const Job<'_>, *const Job<'static>>(job) };
        let close = Close(self);
        self.state.store(state.wrapping_add(JOB) + helpers as u64 * SEAT, SeqCst);
        for _ in self.helpers.load(SeqCst)..helpers {
            self.helpers.fetch_add(1, SeqCst);
            let team = Arc::clone(self);
            rayon::spawn(move || team.help());
        }
        let own = catch_unwind(AssertUnwindSafe(|| job(0)));
        drop(close);
        let helpers = self.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(panic) = own.err().or(helpers) {
            resume_unwind(panic);
        }
    }

    fn help(&self) {
        let linger = if thread::current().id() == self.leader { Duration::ZERO } else { LINGER };
        let mut served = None;
        loop {
            let mut idle_since = Instant::now();
            while idle_since.elapsed() < linger {
                if self.serve(&mut served) {
                    idle_since = Instant::now();
                }
                std::hint::spin_loop();
            }
            // The leader opens a job and then counts helpers; this leaves and then looks for a job. One sees the other.
            self.helpers.fetch_sub(1, SeqCst);
            if linger.is_zero() || !self.serve(&mut served) {
                return;
            }
            self.helpers.fetch_add(1, SeqCst);
        }
    }

    /// Takes a seat in the open job, unless it is the one already `served`, and works until its units run out.
    fn serve(&self, served: &mut Option<u64>) -> bool {
        let sit = |state: u64| (seats(state) > 0 && Some(state / JOB) != *served).then(|| state - SEAT + WORKER);
        let Ok(state) = self.state.fetch_update(SeqCst, SeqCst, sit) else { return false };
        *served = Some(state / JOB);
        // SAFETY: the job stays alive and unchanged while a seat is taken.
        let job = unsafe { &**self.job.get() };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(seats(state) as usize))) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
        self.state.fetch_sub(WORKER, Release);
        true
    }
}

/// Ends a job when dropped: takes the free seats away and waits for the helpers at work.
struct Close<'a>(&'a Team);

impl Drop for Close<'_> {
    fn drop(&mut self) {
        const SPINS: u32 = 1000;
        self.0.state.fetch_and(!(FIELD * SEAT), AcqRel);
        let mut spins = 0;
        while self.0.state.load(Acquire) & FIELD != 0 {
            if spins < SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else {
                thread::yield_now();
            }
        }
    }
}
