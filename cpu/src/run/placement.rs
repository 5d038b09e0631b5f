//! Starting a helper on another core than that of the thread that asks for it.
//!
//! Linux may queue a thread that is woken behind the one that woke it, although another core is idle. It is common in
//! virtual machines. The helper then waits for tens of milliseconds, and all calls meanwhile run on one core.

/// Runs a job in rayon's pool. If it is queued behind the caller, the caller lets it run, and it moves to another core.
#[cfg(target_os = "linux")]
pub(super) fn spawn_on_another_core(job: impl FnOnce() + Send + 'static) {
    let (core, caller) = (current_core(), std::thread::current().id());
    rayon::spawn(move || {
        if let Some(core) = core.filter(|_| current_core() == core && std::thread::current().id() != caller) {
            leave(core);
        }
        job();
    });
    std::thread::yield_now();
}

#[cfg(not(target_os = "linux"))]
pub(super) use rayon::spawn as spawn_on_another_core;

#[cfg(target_os = "linux")]
fn current_core() -> Option<usize> {
    // SAFETY: it has no conditions.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok().filter(|&core| core < libc::CPU_SETSIZE as usize)
}

/// Moves this thread to any other core that it may run on. Afterwards it may run on the same cores as before.
#[cfg(target_os = "linux")]
fn leave(core: usize) {
    const SIZE: usize = size_of::<libc::cpu_set_t>();
    // SAFETY: a set is plain bits, `SIZE` is its size, and `core` is inside it.
    unsafe {
        let mut allowed = std::mem::zeroed();
        // A seccomp filter may kill a process that sets its affinity, as systemd's `~@resources` does.
        if libc::prctl(libc::PR_GET_SECCOMP, 0_usize, 0_usize, 0_usize, 0_usize) != 0
            || libc::sched_getaffinity(0, SIZE, &raw mut allowed) != 0
        {
            return;
        }
        let mut others = allowed;
        libc::CPU_CLR(core, &mut others);
        // Linux refuses a set without cores, so a thread that is bound to this one stays.
        if libc::sched_setaffinity(0, SIZE, &raw const others) == 0 {
            libc::sched_setaffinity(0, SIZE, &raw const allowed);
        }
    }
}
