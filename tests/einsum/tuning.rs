//! einfold on its own tables: making them, loading them, and what they decide.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use einfold::dispatch::{Accept, Measurement, Stamp, Table};
use einfold::{Autotune, Context, Plan, Tuning, einsum};
use einfold_cpu::{Isa, Strategy, Work};
use ndarray::{Array2, Array3};

use crate::reference::{plain_loop, with_threads};

const LONG: Duration = Duration::from_secs(600);

fn matrix(rows: usize, columns: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(i, j)| ((3 * i + 5 * j) % 7) as f64 - 3.0)
}

/// A table that says how fast some strategies multiply two 24×24 matrices.
fn table_of(times: &[(&str, f64)], stamp: &Stamp) -> Table {
    let a = matrix(24, 24);
    let context = Context::with_threads(1).tuned(Tuning::untuned());
    let tuned = Autotune::new(Duration::ZERO).in_context(&context).call(&einsum!("ij,jk->ik"), (&a, &a)).unwrap();
    let rows: Vec<_> = times.iter().map(|&(name, seconds)| Measurement::new([1], name, seconds)).collect();
    let mut table = Table::new();
    table.insert(tuned.sections()[0].problem(), stamp, &rows).unwrap();
    table
}

/// Checks that product in a context, and says which kernel ran it.
fn kernel_in(context: &Context) -> String {
    let (a, product) = (matrix(24, 24), einsum!("ij,jk->ik").in_context(context));
    let expected = plain_loop("ij,jk->ik", &[a.view().into_dyn(), a.view().into_dyn()]);
    assert_eq!(product.eval((&a, &a)).unwrap().into_dyn(), expected);
    product.profile((&a, &a)).unwrap().steps[0].kernel.clone()
}

fn context_of(table: &Table) -> Context {
    Context::with_threads(1).tuned(Tuning::new(table, Accept::Same).unwrap())
}

#[test]
fn a_steps_fastest_row_decides_its_kernel() {
    let table = table_of(&[("outer", 2e-6), ("dot/pack-a-b/depth-64", 1e-6)], &Tuning::stamp());
    let (usual, tuned) = (Context::with_threads(1), context_of(&table));
    assert_eq!((kernel_in(&usual).as_str(), kernel_in(&tuned).as_str()), ("outer", "dot/pack-a-b/depth-64"));
    // Only the kernel that packs needs scratch memory, so the call site has kept the two programs apart.
    assert!(usual.scratch_bytes() == 0 && tuned.scratch_bytes() > 0);
}

#[test]
fn a_row_whose_strategy_is_unknown_or_cannot_run_is_passed_over() {
    let useless = [("from/another/version", 1e-9), ("copy", 1e-9), ("outer/depth-0", 1e-9)];
    assert_eq!(kernel_in(&context_of(&table_of(&useless, &Tuning::stamp()))), "outer");
    let table = table_of(&[useless.as_slice(), &[("dot/pack-b", 1.0)]].concat(), &Tuning::stamp());
    assert_eq!(kernel_in(&context_of(&table)), "dot/pack-b");
}

#[test]
fn a_foreign_or_stale_table_is_refused_by_the_field_that_differs() {
    for (field, accept) in [("cpu", Accept::OtherHardware), ("kernels", Accept::Any)] {
        let table = table_of(&[("dot/pack-b", 1e-6)], &Tuning::stamp().with(field, "another"));
        let error = Tuning::new(&table, Accept::Same).unwrap_err().to_string();
        assert!(error.contains(&format!("`{field}` is \"another\"")), "{error}");
        assert_eq!(kernel_in(&Context::new().tuned(Tuning::new(&table, accept).unwrap())), "dot/pack-b");
    }
}

#[test]
fn a_table_for_other_kernels_is_refused() {
    let mut table = Table::new();
    table.insert("my kernel", &Tuning::stamp(), &[Measurement::new([1], "wide", 1.0)]).unwrap();
    assert!(Tuning::new(&table, Accept::Any).unwrap_err().to_string().contains("no section for einfold's CPU kernels"));
    table.insert("cpu work", &Tuning::stamp(), &[Measurement::new([1, 2], "kernel", 1.0)]).unwrap();
    assert!(Tuning::new(&table, Accept::Same).unwrap_err().to_string().contains("have 2 sizes"));
}

#[test]
fn a_time_that_no_processor_reaches_is_refused() {
    let mut table = Table::new();
    let row = Measurement::new([1000; 31], "kernel", 1e-17);
    table.insert("cpu work", &Tuning::stamp(), &[row]).unwrap();
    assert!(Tuning::new(&table, Accept::Same).unwrap_err().to_string().contains("in 1e-17 seconds"));
}

/// The plan and the kernels of a product of square matrices, on two threads.
fn explained(tuning: Tuning, extent: usize) -> String {
    let (a, context) = (matrix(extent, extent), Context::new().tuned(tuning));
    with_threads(2, || einsum!("ij,jk->ik").in_context(&context).explain((&a, &a)).unwrap())
}

fn table_with(section: &str, rows: &[Measurement]) -> Table {
    let mut table = Table::new();
    table.insert(section, &Tuning::stamp(), rows).unwrap();
    table
}

fn tuning_of(table: &Table) -> Tuning {
    Tuning::new(table, Accept::Same).unwrap()
}

/// The costs that a tuning chooses by. A run that has no time to check new ones stores these.
fn costs_of(tuning: Tuning) -> Vec<Measurement> {
    let context = Context::with_threads(1).tuned(tuning);
    let table = Autotune::new(Duration::ZERO).in_context(&context).machine().unwrap();
    table.rows("cpu costs", &Tuning::stamp(), Accept::Same).unwrap()
}

fn cost(costs: &[Measurement], kind: &str) -> f64 {
    costs.iter().find(|row| row.solution == kind).unwrap().seconds
}

#[test]
fn the_tables_of_release_0_1_give_their_machines_costs() {
    let [zen1, zen5] = [include_str!("tables/zen1.table"), include_str!("tables/zen5.table")].map(|text| {
        let tuning = Tuning::new(&text.parse().unwrap(), Accept::OtherHardware).unwrap();
        kernel_in(&Context::new().tuned(tuning.clone()));
        assert!(explained(tuning.clone(), 150).contains("2 threads"));
        cost(&costs_of(tuning), "Product")
    });
    // Zen 1 does one product of whole registers in a cycle at best, and Zen 5 two, at a faster clock.
    assert!((1.5e-10..5e-10).contains(&zen1) && (3e-11..zen1 / 2.0).contains(&zen5), "{zen1} {zen5}");
}

#[test]
fn a_table_of_release_0_1_with_steps_for_both_devices_decides_the_kernel() {
    let table = include_str!("tables/steps.table").parse().unwrap();
    let context = Context::with_threads(1).tuned(Tuning::new(&table, Accept::OtherHardware).unwrap());
    assert_eq!(kernel_in(&context), "dot/pack-a-b/depth-64");
}

#[test]
fn timings_are_fitted_again_when_the_stored_costs_are_of_another_model() {
    // A machine that takes ten times what the built-in costs say, by today's counts.
    let (isa, mut rows) = (Isa::best(), Vec::new());
    for extent in [16, 48, 100, 300] {
        let step =
            format!("F64=F64*F64 in F64 {extent}:{row},0,{row} {extent}:8,{row},0 {extent}:0,8,8", row = 8 * extent);
        for name in ["outer", "outer/pack-a-b", "dot/pack-b"] {
            let work = Work::of(&step.parse().unwrap(), &Strategy::named(name).unwrap(), isa);
            rows.push(Measurement::new([1], format!("{name} on {step}"), 10.0 * work.cost(Work::seconds(isa))));
        }
    }
    rows.extend(["unheard of on F64=F64 in F64", "outer on no step"].map(|name| Measurement::new([1], name, 1e-15)));
    let (mut table, built_in) = (table_with("cpu timings", &rows), costs_of(Tuning::built_in()));
    let slowness = |table: &Table| cost(&costs_of(tuning_of(table)), "Product") / cost(&built_in, "Product");

    let stale = built_in.iter().map(|row| Measurement { sizes: vec![row.sizes[0] ^ 1], ..row.clone() });
    table.insert("cpu costs", &Tuning::stamp(), &Vec::from_iter(stale)).unwrap();
    assert!((8.0..12.0).contains(&slowness(&table)), "{}", slowness(&table));
    table.insert("cpu costs", &Tuning::stamp(), &built_in).unwrap();
    assert_eq!(slowness(&table), 1.0);
}

#[test]
fn the_trials_of_sharing_decide_from_which_size_a_step_gets_two_threads() {
    let is_shared = |trials: &[[f64; 2]], extent| {
        let rows = trials.iter().flat_map(|&[alone, shared]| {
            let row = |name, micros: f64| Measurement::new([alone as usize * 1000], name, micros * 1e-6);
            [row("alone", alone), row("shared", shared)]
        });
        explained(tuning_of(&table_with("cpu sharing", &Vec::from_iter(rows))), extent).contains("2 threads")
    };
    // A product of extent 140 takes some 100 µs. Trials that all lost at 16 µs and less say nothing against sharing it.
    assert!(is_shared(&[[2.0, 5.0], [5.0, 9.0], [9.0, 14.0], [16.0, 22.0]], 140));
    let slow_to_wake = [[16.0, 400.0], [200.0, 500.0], [600.0, 700.0], [900.0, 850.0], [2000.0, 1400.0]];
    assert!(!is_shared(&slow_to_wake, 140) && is_shared(&slow_to_wake, 500));
}

#[test]
fn with_no_table_the_kernels_are_still_sensible() {
    let context = Context::with_threads(1).tuned(Tuning::untuned());
    assert_eq!(kernel_in(&context).split(',').next(), Some("outer"));
    let (a, x) = (matrix(300, 400), ndarray::Array1::<f64>::ones(400));
    let explained = einsum!("ij,j->i").in_context(&context).explain((&a, &x)).unwrap();
    assert!(explained.contains("  dot") && !explained.contains("pack"), "{explained}");
}

#[test]
fn tuning_the_machine_gives_a_table_even_if_it_is_stopped() {
    let mut shares = Vec::new();
    let watcher = |share| {
        shares.push(share);
        if shares.len() == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let table = Autotune::new(LONG).steps(4).progress(watcher).machine().unwrap();
    assert!(matches!(shares[..], [first, second] if second == 2.0 * first && second < 0.5), "{shares:?}");
    let rows = |section| table.rows(section, &Tuning::stamp(), Accept::Same).unwrap();
    for row in rows("cpu timings") {
        let (strategy, step) = row.solution.split_once(" on ").unwrap();
        assert!(Strategy::named(strategy).unwrap().applies(&step.parse().unwrap()));
    }
    // Costs that have not been checked do not replace those that it started from.
    assert_eq!(rows("cpu costs"), costs_of(Tuning::built_in()));
    kernel_in(&context_of(&table.to_string().parse().unwrap()));
}

#[test]
fn a_tuned_plan_runs_the_fastest_strategy_of_each_step() {
    let equation = "ab,bcd,de->ace";
    let plan = Plan::new(&equation.parse().unwrap(), &[vec![9, 20], vec![20, 7, 30], vec![30, 11]]).unwrap();
    let one = Context::with_threads(1);
    let table = Autotune::new(Duration::from_millis(100)).in_context(&one).plan(&plan).unwrap();
    let middle = Array3::from_shape_fn((20, 7, 30), |(i, j, k)| ((i + 2 * j + 3 * k) % 5) as f64).into_dyn();
    let operands = [matrix(9, 20).into_dyn(), middle, matrix(30, 11).into_dyn()];
    let context = context_of(&table);
    let call = plan.call().in_context(&context);
    assert_eq!(call.eval(&operands).unwrap(), plain_loop(equation, &operands.each_ref().map(|it| it.view())));

    let steps = call.profile(&operands).unwrap().steps;
    assert_eq!(table.sections().len(), 2);
    for rows in table.sections().iter().map(|section| section.rows().unwrap()) {
        let least = rows.iter().map(|row| row.seconds).fold(f64::INFINITY, f64::min);
        assert!(rows.iter().any(|row| row.seconds == least && steps.iter().any(|step| step.kernel == row.solution)));
    }
}

#[test]
fn an_audit_has_a_slowdown_for_each_step() {
    let audit = Autotune::new(LONG).steps(2).audit().unwrap();
    assert_eq!(audit.slowdowns.len(), 2);
    assert!(audit.to_string().starts_with("on 2 steps"), "{audit}");
}

#[test]
fn a_profile_counts_every_product_once() {
    let a = matrix(40, 40);
    let plan = Plan::builder(&"ij,jk->ik".parse().unwrap(), &[[40, 40]; 2]).sliced(["j"]).build().unwrap();
    let sliced = plan.call().profile((&a, &a)).unwrap();
    assert_eq!(sliced.steps.iter().map(|it| &*it.equation).collect::<Vec<_>>(), ["ij,jk->ik", "adding parts"]);
    let (tall, b) = (matrix(100_000, 8), matrix(8, 8));
    let chunked = einsum!("ij,jk,ik->i").profile((&tall, &b, &tall)).unwrap();
    for (profile, expected) in [(sliced, 40.0 * 40.0 * 40.0), (chunked, 100_000.0 * 8.0 * 9.0)] {
        let products: f64 = profile.steps.iter().map(|it| it.share_of_peak * profile.peak * it.seconds).sum();
        assert!((products / expected - 1.0).abs() < 1e-9, "{profile}");
    }
}

/// The test below runs it in processes of its own.
#[test]
#[ignore = "it needs an environment"]
fn print_kernel_of_the_process() {
    let a = matrix(24, 24);
    println!("{:?}", einsum!("ij,jk->ik").explain((&a, &a)).map_err(|error| error.to_string()));
    assert!(Tuning::untuned().install().is_err());
}

#[test]
fn the_environment_names_the_table_of_the_process() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("environment.table");
    let run = |accept: &str| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--nocapture", "print_kernel_of_the_process"]);
        let output = command.env("EINFOLD_TABLE", &path).env("EINFOLD_TABLE_ACCEPT", accept).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    table_of(&[("dot/pack-a-b", 1e-6)], &Tuning::stamp().with("cpu", "another")).overwrite(&path).unwrap();
    assert!(run("other-hardware").contains("dot/pack-a-b"));
    assert!(run("").contains("Err(\"EINFOLD_TABLE: "));
    assert!(run("yes").contains("not `other-hardware` or `any`"));
    std::fs::remove_file(&path).unwrap();
    assert!(run("any").contains("cannot use"));
}
