//! einfold on its own tables: making them, loading them, and what they decide.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use einfold::dispatch::{Accept, Measurement, Stamp, Table};
use einfold::{Autotune, Context, Plan, Tuning, einsum};
use ndarray::{Array2, Array3};

use crate::reference::plain_loop;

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
    let row = Measurement::new([1000; einfold_cpu::Work::KINDS], "kernel", 1e-17);
    table.insert("cpu work", &Tuning::stamp(), &[row]).unwrap();
    assert!(Tuning::new(&table, Accept::Same).unwrap_err().to_string().contains("in 1e-17 seconds"));
}

#[test]
fn the_built_in_table_is_current_and_serves_any_hardware() {
    let table = Table::embedded(include_str!("../../runtime/tables/cpu.table")).unwrap();
    for isa in ["avx512", "avx2", "neon", "portable"] {
        let stamp = Tuning::stamp().with("isa", isa).with("cpu", "unheard of");
        let rows = table.rows("cpu work", &stamp, Accept::OtherHardware).unwrap();
        assert!(rows.len() > 1000 && rows.iter().all(|row| row.sizes.len() == einfold_cpu::Work::KINDS));
    }
}

#[test]
fn with_no_table_the_kernels_are_still_sensible() {
    let context = Context::with_threads(1).tuned(Tuning::untuned());
    assert_eq!(kernel_in(&context), "outer");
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
    assert_eq!(shares, [0.25, 0.5]);
    assert!(!table.rows("cpu work", &Tuning::stamp(), Accept::Same).unwrap().is_empty());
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
