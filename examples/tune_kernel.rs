//! Tunes a const-generic matrix product by timing it, and writes the report.
//!
//! `cargo run --release --example tune_kernel -- [FOLDER]`. Kill it at any time: the next run goes on from its log.

use std::error::Error;
use std::fs::{self, File};
use std::path::PathBuf;

use einfold::search_space;
use einfold::tune::Tuner;

const N: usize = 192;

search_space! {
    /// How a product of two `N × N` matrices is cut.
    struct Tiling {
        const rows: usize in [1, 2, 3, 4, 6],
        const columns: usize in [4, 8, 16, 32],
        depth: usize in (8..=N).step_by(8),
        columns_outside: bool,
        where N.is_multiple_of(depth),
    }
}

/// `c = a · b`, in tiles that the compiler can keep in registers.
fn product<const ROWS: usize, const COLUMNS: usize>(tiling: &Tiling, a: &[f32], b: &[f32], c: &mut [f32]) {
    c.fill(0.0);
    let (down, across) = (N / ROWS, N / COLUMNS);
    for (start, tile) in
        (0..N).step_by(tiling.depth).flat_map(|start| (0..down * across).map(move |tile| (start, tile)))
    {
        let (i, j) = if tiling.columns_outside { (tile % down, tile / down) } else { (tile / across, tile % across) };
        let (top, left, mut sums) = (i * ROWS, j * COLUMNS, [[0.0; COLUMNS]; ROWS]);
        for k in start..start + tiling.depth {
            for (row, sums) in sums.iter_mut().enumerate() {
                let factor = a[(top + row) * N + k];
                sums.iter_mut().zip(&b[k * N + left..][..COLUMNS]).for_each(|(sum, b)| *sum += factor * b);
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            c[(top + row) * N + left..].iter_mut().zip(sums).for_each(|(c, sum)| *c += sum);
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).unwrap_or("target/tune_kernel".into()));
    fs::create_dir_all(&folder)?;
    let [a, b] = [3, 5].map(|step| (0..N * N).map(|i| (i * step % 7) as f32).collect::<Vec<_>>());
    let expected: Vec<f32> = (0..N * N).map(|at| (0..N).map(|k| a[at / N * N + k] * b[k * N + at % N]).sum()).collect();
    let (mut c, mut timings) = (vec![0.0; N * N], 0);

    let tag = if cfg!(debug_assertions) { "product 1, debug" } else { "product 1" };
    let run = Tuner::new(&Tiling::space()?).budget(60).log(folder.join("log.jsonl")).tag(tag).time_with(
        |tiling, stopwatch| {
            timings += 1;
            let seconds = stopwatch.time(|| Tiling!(tiling => product::<ROWS, COLUMNS>(tiling, &a, &b, &mut c)));
            if c == expected { Ok(seconds) } else { Err("the result is wrong") }
        },
    )?;
    assert!(run.failures().is_empty(), "a tiling gave a wrong result");

    let report = run.report();
    fs::write(folder.join("report.html"), report.html())?;
    report.write_csv(File::create(folder.join("trials.csv"))?)?;
    println!(
        "{report}\n\nThis run took {timings} timings. The log, the page and the CSV file are in {}.",
        folder.display()
    );
    Ok(())
}
