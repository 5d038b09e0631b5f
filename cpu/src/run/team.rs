//! Sharing units of work between the calling thread, which leads, and helpers from rayon's pool.
//!
//! The leader starts at once and waits only for helpers that have joined in. So a pool that is asleep or busy costs
//! almost nothing, and the leader never runs another of the pool's jobs in the middle of a kernel.
//!
//! For many cores: each worker wakes at most two others; each writes only a cache line of its own, until it runs out of
//! units; and each keeps its number from job to job, and so finds the same data in its cache.

use std::any::Any;
use std::cell::{Cell, UnsafeCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::placement::spawn_on_another_core;
use super::pool::available_threads;

/// Jobs that follow each other within this time form a *burst*. It is about twice what waking a sleeping thread costs.
const BURST_GAP: Duration = Duration::from_micros(100);

/// How long a helper spins for the next job, outside a burst and within one.
const LINGER: [Duration; 2] = [Duration::from_micros(10), BURST_GAP];

type Work<'a> = dyn Fn(usize, &mut dyn Iterator<Item = usize>) + Sync + 'a;

/// Calls `work(worker, units)` on up to `threads` threads, each with its own number below `threads`. Between them their
/// iterators give each number below `units` once. A panic on any of them reaches the caller.
pub fn share(threads: usize, units: usize, work: &Work<'_>) {
    share_as(Length::Long, threads, units, work);
}

/// Whether a job lasts longer than a sleeping thread takes to wake. A brief one gets helpers only within a burst.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Length {
    Brief,
    Long,
}

pub(super) fn share_as(length: Length, threads: usize, units: usize, work: &Work<'_>) {
    let threads = threads.min(units);
    // Within a job, or while the thread ends, there is no team to take.
    let taken = (threads > 1 && !cfg!(target_family = "wasm")).then(|| LEADER.try_with(|it| it.replace(Leader::Busy)));
    let (team, last_job) = match taken {
        Some(Ok(Leader::Idle(team, last_job))) if team.workers.len() >= threads => (team, Some(last_job)),
        Some(Ok(Leader::New | Leader::Idle(..))) => (Team::new(threads), None),
        _ => return work(0, &mut (0..units)),
    };
    let in_burst = last_job.is_some_and(|it| it.elapsed() < BURST_GAP);
    let outcome = match length {
        Length::Brief if !in_burst => catch_unwind(AssertUnwindSafe(|| work(0, &mut (0..units)))),
        _ => team.lead(Job { threads, units, in_burst, work }),
    };
    LEADER.set(Leader::Idle(team, Instant::now()));
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
}

enum Leader {
    New,
    /// With the time at which its last job ended.
    Idle(Arc<Team>, Instant),
    Busy,
}

thread_local! {
    static LEADER: Cell<Leader> = const { Cell::new(Leader::New) };
}

#[derive(Clone, Copy)]
struct Job<'a> {
    threads: usize,
    units: usize,
    in_burst: bool,
    work: &'a Work<'a>,
}

/// One thread's jobs, and the helpers that it has asked for.
struct Team {
    leader: ThreadId,
    /// It counts up when a job opens and when it closes, so it is odd while one is open.
    epoch: AtomicUsize,
    job: UnsafeCell<Job<'static>>,
    /// The leader is the first.
    workers: Box<[Worker]>,
}

#[derive(Default)]
#[repr(align(128))]
struct Worker {
    /// Whether its helper is queued or running. A busy pool's queue thus never grows by more than one team.
    summoned: AtomicBool,
    /// Whether its helper may be using the job.
    busy: AtomicBool,
    /// How many units of its share have been taken.
    taken: AtomicUsize,
    /// What its helper's work ended in. Its units are not done, so the leader must not return.
    panic: UnsafeCell<Option<Box<dyn Any + Send>>>,
}

// SAFETY: the leader writes `job` and reads `panic` only while no job is open and no helper is at work on one. A helper
// uses them only while it is `busy`, and after it has then seen the job open. The job's work is `Sync`.
unsafe impl Sync for Team {}

impl Team {
    fn new(threads: usize) -> Arc<Self> {
        let job = UnsafeCell::new(Job { threads: 0, units: 0, in_burst: false, work: &|_, _| () });
        let workers = (0..threads).map(|_| Worker::default()).collect();
        Arc::new(Self { leader: thread::current().id(), epoch: AtomicUsize::new(0), job, workers })
    }

    fn lead(self: &Arc<Self>, job: Job<'_>) -> thread::Result<()> {
        const SPINS: usize = 1000;
        // SAFETY: no job is open, and this call waits for the last helper before the job's lifetime ends.
        unsafe { *self.job.get() = std::mem::transmute::<Job<'_>, Job<'static>>(job) };
        self.workers[..job.threads].iter().for_each(|worker| worker.taken.store(0, Relaxed));
        self.epoch.fetch_add(1, SeqCst);
        let mut outcome = self.work(0, job);
        // A helper sets `busy` and then reads the epoch; this changes the epoch and then reads `busy`. One sees the other.
        self.epoch.fetch_add(1, SeqCst);
        for worker in &self.workers[1..] {
            for spins in (0_usize..).take_while(|_| worker.busy.load(SeqCst)) {
                if spins < SPINS { std::hint::spin_loop() } else { thread::yield_now() }
            }
            // SAFETY: the job is closed, and its helper has left it. Only a panic makes this write to its cache line.
            if let Some(panic) = unsafe { (*worker.panic.get()).take_if(|_| true) } {
                outcome = outcome.and(Err(panic));
            }
        }
        outcome
    }

    /// One worker's part of an open job. It starts on its own share of the units, and then helps with the others'.
    fn work(self: &Arc<Self>, number: usize, Job { threads, units, work, .. }: Job<'_>) -> thread::Result<()> {
        let bound = |share: usize| (units as u128 * share as u128 / threads as u128) as usize;
        let mut units = (number..threads).chain(0..number).flat_map(|share| {
            let (taken, start, count) = (&self.workers[share].taken, bound(share), bound(share + 1) - bound(share));
            let take =
                move || (taken.load(Relaxed) < count).then(|| taken.fetch_add(1, Relaxed)).filter(|&it| it < count);
            std::iter::from_fn(take).map(move |index| start + index)
        });
        catch_unwind(AssertUnwindSafe(|| {
            (2 * number + 1..threads).take(2).for_each(|child| self.summon(child));
            work(number, &mut units);
        }))
    }

    fn summon(self: &Arc<Self>, number: usize) {
        let summoned = &self.workers[number].summoned;
        if !summoned.load(SeqCst) && available_threads() > 1 && !summoned.swap(true, SeqCst) {
            let team = Arc::clone(self);
            spawn_on_another_core(move || team.help(number));
        }
    }

    fn help(self: &Arc<Self>, number: usize) {
        let summoned = &self.workers[number].summoned;
        // A leader inside the pool may pick up its own request for a helper, and must not spin on it.
        if thread::current().id() == self.leader {
            return summoned.store(false, SeqCst);
        }
        let (mut served, mut until) = (0, Instant::now() + LINGER[0]);
        let new_job = |served| Some(self.epoch.load(SeqCst)).filter(|&epoch| epoch % 2 == 1 && epoch != served);
        loop {
            if let Some(epoch) = new_job(served) {
                served = epoch;
                until = self.serve(number, epoch).map_or(until, |linger| Instant::now() + linger);
            } else if Instant::now() < until {
                std::hint::spin_loop();
            } else {
                // A job opens and then its workers read `summoned`; this clears it and then looks for a job.
                summoned.store(false, SeqCst);
                if new_job(served).is_none() || summoned.swap(true, SeqCst) {
                    return;
                }
            }
        }
    }

    /// Works on the job of an epoch, if that is still open and wants this worker. Then it says how long to linger.
    fn serve(self: &Arc<Self>, number: usize, epoch: usize) -> Option<Duration> {
        let worker = &self.workers[number];
        worker.busy.store(true, SeqCst);
        // SAFETY: the job is open, and stays alive and unchanged while this worker is busy.
        let job = (self.epoch.load(SeqCst) == epoch).then(|| unsafe { *self.job.get() });
        let job = job.filter(|job| number < job.threads);
        if let Some(Err(panic)) = job.map(|job| self.work(number, job)) {
            // SAFETY: the leader reads it only once this worker is no longer busy.
            unsafe { *worker.panic.get() = Some(panic) };
        }
        let linger = job.map(|job| LINGER[usize::from(job.in_burst)]);
        worker.busy.store(false, Release);
        linger
    }
}
