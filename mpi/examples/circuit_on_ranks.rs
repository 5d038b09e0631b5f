//! The amplitude of einfold's `circuit` example, with its slices spread over the ranks.
//!
//! `RAYON_NUM_THREADS=1 mpirun -n 2 target/release/examples/circuit_on_ranks [ROWS COLUMNS CYCLES]`

#[path = "../../examples/circuit/circuit.rs"]
mod circuit;

use std::time::Instant;

use einfold::Plan;
use einfold::ndarray::ArrayD;
use einfold::num_complex::Complex64;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    einfold_mpi::run(|job| {
        let (equation, tensors) = circuit::Circuit::from_args()?.amplitude()?;
        let shapes: Vec<_> = tensors.iter().map(ArrayD::shape).collect();
        let plan = job.share_plan(&equation, &shapes, || {
            let builder = Plan::builder(&equation, &shapes).element::<Complex64>();
            circuit::in_a_sixteenth(builder.clone(), &builder.build()?)
        })?;

        let start = Instant::now();
        let amplitude = job.eval(&plan, &tensors)?[[]];
        if job.rank() == 0 {
            println!("{amplitude:.12e} in {:.2?}: {} slices on {} ranks", start.elapsed(), plan.slices(), job.ranks());
        }
        // A small circuit is also checked.
        if job.rank() == 0 && plan.products() < Some(1_000_000_000) {
            assert!((plan.eval(&tensors)?[[]] / amplitude - 1.0).norm() < 1e-9);
        }
        Ok(())
    })
}
