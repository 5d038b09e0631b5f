//! The team of threads: in large pools, under panics, and where there is no pool.

use std::sync::Barrier;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use einfold_cpu::{Axis, Form, Isa, Kernel, Scalar, Step, Strategy, Work, available_threads, share};

fn pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

#[test]
fn all_64_workers_join_under_numbers_of_their_own() {
    let (all, seen) = (Barrier::new(64), [(); 64].map(|()| AtomicUsize::new(0)));
    let work = |worker: usize, _: &mut dyn Iterator<Item = usize>| {
        seen[worker].fetch_add(1, Relaxed);
        all.wait();
    };
    pool(64).install(|| (0..3).for_each(|_| share(64, 64, &work)));
    assert!(seen.iter().all(|it| it.load(Relaxed) == 3));
}

#[test]
fn each_unit_runs_once_while_the_team_changes_size() {
    pool(64).install(|| {
        for job in 0..300 {
            let (threads, runs) = (job * 7 % 64 + 1, Vec::from_iter((0..job * 13 % 200).map(|_| AtomicUsize::new(0))));
            share(threads, runs.len(), &|worker, units| {
                assert!(worker < threads);
                // A job within a job runs too.
                units.for_each(|unit| share(2, 2, &|_, halves| _ = runs[unit].fetch_add(halves.count(), Relaxed)));
            });
            assert!(runs.iter().all(|it| it.load(Relaxed) == 2));
        }
    });
}

#[test]
fn a_panic_on_a_helper_reaches_the_caller() {
    let both = Barrier::new(2);
    let work = |worker: usize, _: &mut dyn Iterator<Item = usize>| {
        both.wait();
        assert_eq!(worker, 0, "the helper's fault");
    };
    let caught = pool(2).install(|| std::panic::catch_unwind(|| share(2, 2, &work)));
    assert!(caught.unwrap_err().downcast_ref::<String>().unwrap().contains("the helper's fault"));
}

#[test]
fn large_steps_have_work_for_64_threads() {
    let product = [(2000, [2000, 0, 2000]), (2000, [1, 2000, 0]), (2000, [0, 1, 1])];
    let gram = [(20, [1_000_000, 0, 20]), (1_000_000, [1, 1, 0]), (20, [0, 1_000_000, 1])];
    for axes in [&product[..], &gram, &[(100_000_000, [1, 1, 0])]] {
        let step = Step::product(Scalar::F64, axes.iter().map(|&(extent, strides)| Axis { extent, strides }));
        assert_eq!(Kernel::by_rule(&step, 64).threads(), 64, "{step}");
    }
}

#[test]
fn sixty_four_threads_pack_hardly_more_than_one() {
    let product = [(2000, [2000, 0, 2000]), (2000, [1, 2000, 0]), (2000, [0, 1, 1])];
    let tall = [(8000, [1000, 0, 500]), (1000, [1, 500, 0]), (500, [0, 1, 1])];
    for axes in [product, tall] {
        let step = Step::product(Scalar::F64, axes.map(|(extent, strides)| Axis { extent, strides }));
        let strategy = Strategy { threads: 64, ..Strategy::plain(Form::Outer, false, [true, true, false]) };
        let kernel = Kernel::new(&step, strategy, Isa::best()).unwrap();
        let copied = kernel.work().counts()[Work::NAMES.iter().position(|&it| it == "Copied").unwrap()];
        let bytes = copied * kernel.threads() * Isa::best().register_bytes();
        assert!((bytes as f64) < 2.5 * (step.bytes(0) + step.bytes(1)), "{kernel:?} packs {bytes} bytes");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn helpers_may_still_run_on_every_core() {
    let cores = || std::thread::available_parallelism().unwrap();
    let (pool, before) = (pool(4), cores());
    for _ in 0..50 {
        let all = Barrier::new(4);
        pool.install(|| share(4, 4, &|_, _| _ = all.wait()));
    }
    assert_eq!(pool.broadcast(|_| cores()), [before; 4]);
}

/// Runs itself again in a process whose threads would each need a stack larger than any address space.
#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn a_pool_that_cannot_start_counts_as_one_thread() {
    const STACK: &str = "1000000000000000000";
    if std::env::var("RUST_MIN_STACK").as_deref() == Ok(STACK) {
        let done = AtomicUsize::new(0);
        share(4, 10, &|_, units| _ = done.fetch_add(units.count(), Relaxed));
        return assert_eq!((available_threads(), done.into_inner()), (1, 10));
    }
    assert_eq!(pool(3).install(available_threads), 3);
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again
        .args(["--test-threads=1", "a_pool_that_cannot_start"])
        .env("RUST_MIN_STACK", STACK)
        .env("RAYON_NUM_THREADS", "4");
    let output = again.output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}
