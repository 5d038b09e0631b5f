//! Trials and searches in other processes. Each is this test program again, running one of the ignored tests.

use std::process::{Command, Stdio};
use std::time::Duration;

use einfold::tune::{Error, Isolation, Space, Tuner, serve};

fn space() -> Space<Vec<u32>> {
    Space::from_rows(&["x"], (0..6).map(|x| vec![x])).unwrap()
}

fn only(test: &str) -> [&str; 3] {
    ["--exact", "--ignored", test]
}

#[test]
#[ignore = "run by another test"]
fn trial_process() {
    serve(&Space::from_rows(&["x"], (10..16).map(|x| vec![x])).unwrap(), |_, _| 0.0);
    serve(&space(), |config, _| match config[0] {
        0 => std::process::abort(),
        1 => loop {
            std::thread::park();
        },
        2 => panic!("boom"),
        3 => Err("refused"),
        x => Ok(f64::from(x)),
    });
}

#[test]
fn a_crash_a_hang_and_a_panic_are_failed_trials() {
    let isolation = Isolation::new(Duration::from_secs(3)).arguments(only("isolation::trial_process"));
    let run = Tuner::new(&space()).minimize_isolated(&isolation).unwrap();
    let reason = |x| &run.failures().iter().find(|it| it.config == [x]).unwrap().reason;
    assert!(reason(0).starts_with("its process ended without an answer"));
    assert_eq!(
        [reason(1), reason(2), reason(3)],
        ["it took longer than the limit of 3s", "it panicked: boom", "refused"]
    );
    assert_eq!(run.best().cost, 4.0);
}

#[test]
fn a_missing_program_is_an_error_and_not_a_failed_trial() {
    let isolation = Isolation::new(Duration::from_secs(1)).program("no such program");
    assert!(matches!(Tuner::new(&space()).time_isolated(&isolation), Err(Error::Isolation { .. })));
}

#[test]
fn a_process_that_does_not_serve_is_an_error_and_is_not_logged() {
    let folder = tempfile::tempdir().unwrap();
    let tuner = Tuner::new(&space()).log(folder.path().join("log"));
    let refusal = tuner.minimize_isolated(&Isolation::new(Duration::from_secs(60)).arguments(["--list"])).unwrap_err();
    assert!(refusal.to_string().contains("did not call `serve`"));
    assert_eq!(tuner.minimize(|_| 1.0).unwrap().trials().len(), 6);
}

#[test]
#[ignore = "run by another test"]
fn search_process() {
    let Some(path) = std::env::var_os("SEARCH_LOG") else { return };
    let mut calls = 0..;
    let cost = |_: &Vec<u32>| if calls.next() == Some(4) { std::process::abort() } else { 1.0 };
    Tuner::new(&space()).log(path).minimize(cost).unwrap();
}

#[test]
fn a_killed_search_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut command) = (folder.path().join("log"), Command::new(std::env::current_exe().unwrap()));
    assert!(
        !command
            .args(only("isolation::search_process"))
            .env("SEARCH_LOG", &path)
            .stdout(Stdio::null())
            .status()
            .unwrap()
            .success()
    );
    let run = Tuner::new(&space()).log(&path).minimize(|_| 2.0).unwrap();
    assert_eq!(run.trials().iter().map(|it| it.cost).collect::<Vec<_>>(), [1.0, 1.0, 1.0, 1.0, 2.0, 2.0]);
}
