//! An amplitude of a random quantum circuit: as a tensor network, again in a sixteenth of the memory or the least that
//! compiling allows, and from a state vector.
//!
//! `cargo run --release --example circuit [ROWS COLUMNS CYCLES]`

mod circuit;

use std::time::Instant;

use circuit::Circuit;
use einfold::ndarray::ArrayD;
use einfold::num_complex::Complex64;
use einfold::{Context, Plan};
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// A state vector of more would take over 1 GiB.
const MOST_QUBITS: usize = 26;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let circuit = Circuit::from_args()?;
    let (equation, tensors) = circuit.amplitude()?;
    let shapes: Vec<_> = tensors.iter().map(ArrayD::shape).collect();
    println!("{} qubits, {} tensors", circuit.qubits, tensors.len());

    let builder = Plan::builder(&equation, &shapes).element::<Complex64>();
    let whole = builder.clone().build()?;
    let amplitude = evaluate("whole", &whole, &tensors)?;

    let sliced = circuit::in_a_sixteenth(builder, &whole)?;
    let limit = sliced.memory_limit().unwrap_or(0);
    let again = evaluate("sliced", &sliced, &tensors)?;
    let overhead = sliced.products().unwrap_or(0) as f64 / whole.products().unwrap_or(0) as f64;
    println!("limit {limit} bytes: {} slices, {overhead:.2} times the whole plan's products", sliced.slices());

    let close = |other: Complex64| (amplitude - other).norm() < 1e-10 * 0.5_f64.powf(circuit.qubits as f64 / 2.0);
    assert!(close(again));
    if circuit.qubits <= MOST_QUBITS {
        let expected = state_vector(&circuit)[0];
        println!("state vector: {expected:.12e}");
        assert!(close(expected));
    }
    Ok(())
}

/// The amplitude. It prints the most heap memory that the call takes, which also compiles the kernels.
fn evaluate(name: &str, plan: &Plan, tensors: &[ArrayD<Complex64>]) -> Result<Complex64, einfold::Error> {
    let (context, start, before) = (Context::new(), Instant::now(), HEAP.current_usage());
    HEAP.reset_peak_usage();
    let amplitude = plan.call().in_context(&context).eval(tensors)?[[]];
    let (time, peak) = (start.elapsed(), HEAP.peak_usage() - before);
    let (products, stated) = (plan.products().unwrap_or(0) as f64, plan.peak_bytes().unwrap_or(0));
    println!(
        "{name:>12}: {amplitude:.12e} in {time:.2?}, {products:.2e} products, peak {stated} bytes, measured {peak}"
    );
    assert!(plan.memory_limit().is_none_or(|limit| peak <= limit), "the call passed its limit");
    Ok(amplitude)
}

/// Applies the gates one by one to all amplitudes. Qubit `i` is bit `i` of a position.
fn state_vector(circuit: &Circuit) -> Vec<Complex64> {
    let mut state = vec![Complex64::ZERO; 1 << circuit.qubits];
    state[0] = Complex64::ONE;
    for gate in &circuit.gates {
        let offsets = gate.qubits.iter().fold(vec![0], |offsets: Vec<usize>, qubit| {
            offsets.iter().flat_map(|&offset| [offset, offset | 1 << qubit]).collect()
        });
        let (matrix, mask): (Vec<_>, _) = (gate.matrix.iter().copied().collect(), offsets[offsets.len() - 1]);
        let mut old = [Complex64::ZERO; 4];
        for base in (0..state.len()).filter(|base| base & mask == 0) {
            old.iter_mut().zip(&offsets).for_each(|(old, offset)| *old = state[base + offset]);
            for (row, offset) in matrix.chunks(offsets.len()).zip(&offsets) {
                state[base + offset] = row.iter().zip(&old).map(|(entry, old)| entry * old).sum();
            }
        }
    }
    state
}
