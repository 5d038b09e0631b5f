//! Logs and saved searches, as far as the end of the search and its report.

use einfold::tune::{Cma, CmaState, Run, Tuner, log_uniform};

use super::fuzz;
use crate::Folder;

einfold::search_space! {
    struct Setting {
        rows: u32 in [1, 2, 64],
        order: &'static str in ["a, b", "<c>"],
        slack: f32 in log_uniform(0.5..=64.0),
        where rows > 1 || order == "<c>",
    }
}

fn check_report<C>(run: &Run<C>) {
    let report = run.report();
    report.write_csv(Vec::new()).unwrap();
    assert!(run.trials().iter().all(|it| it.cost.is_finite()));
    assert!(report.influences().iter().all(|it| (0.0..=1.0).contains(&it.1)));
    assert!(
        !report.to_string().contains('\u{1b}') && !report.html().contains("<c>") && !report.html().contains("='NaN'")
    );
}

#[test]
fn a_log_is_reported_and_resumed_and_never_loses_a_byte() {
    let (folder, space) = (Folder::new(), Setting::space().unwrap());
    let tuner = |budget| Tuner::new(&space).budget(budget).log(folder.path("log"));
    let cost = |it: &Setting, _| if it.rows == 2 { Err("<c>") } else { Ok(f64::from(it.slack) / f64::from(it.rows)) };
    tuner(12).time_with(cost).unwrap();
    fuzz(150, &[folder.read("log")], |text| {
        folder.write("log", text);
        Run::from_log(folder.path("log")).iter().for_each(check_report);
        let Ok(run) = tuner(14).time_with(cost) else {
            assert_eq!(folder.read("log"), text);
            return false;
        };
        check_report(&run);
        assert!(run.trials().iter().all(|it| space.contains(&it.config)) && folder.read("log").starts_with(text));
        assert_eq!(tuner(1).start().unwrap().finish().unwrap().trials(), run.trials());
        true
    });
}

#[test]
fn a_saved_search_ends_within_its_bounds() {
    let cost = |x: &[f64]| x.iter().map(|x| (x - 0.3).powi(2)).sum::<f64>();
    let step = |state: &mut CmaState, bounds: &serde_json::Value| {
        let points: Vec<_> = state.ask().unwrap().map(<[f64]>::to_vec).collect();
        for (axis, x) in points.iter().flat_map(|it| it.iter().enumerate()) {
            let [low, high] = ["low", "high"].map(|end| bounds[axis][end][0].as_f64());
            assert!((low.unwrap_or(f64::MIN)..=high.unwrap_or(f64::MAX)).contains(x), "{x} on axis {axis}");
        }
        state.tell(&points.iter().map(|x| cost(x)).collect::<Vec<_>>()).unwrap();
        assert!(!points.is_empty() && points.iter().all(|x| !state.found().is_ok_and(|it| it.cost > cost(x))));
    };
    let cma = Cma::new(&[0.0, 1.0], 1.0).bounds([-1.0..=f64::INFINITY, -5.0..=5.0]).integers(&[1]).population(4);
    let mut state = cma.max_evaluations(400).start().unwrap();
    (0..3).for_each(|_| step(&mut state, &serde_json::Value::Null));
    let told = state.to_json();
    assert_eq!(state.ask().unwrap().len(), 4);
    fuzz(500, &[told, state.to_json()], |text| {
        let Ok(mut state) = CmaState::from_json(text) else { return false };
        let saved: serde_json::Value = serde_json::from_str(&state.to_json()).unwrap();
        for _ in 0..100 {
            if state.stop().is_none() {
                step(&mut state, &saved["problem"]["bounds"]);
            }
        }
        assert!(!state.found().is_ok_and(|it| it.x.len() != 2 || it.cost.is_nan()));
        true
    });
}
