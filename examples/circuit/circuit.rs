//! A random circuit on a grid of qubits, and the tensor network of one of its amplitudes.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_4, FRAC_PI_6};

use einfold::ndarray::{ArrayD, array};
use einfold::num_complex::{Complex64, c64};
use einfold::{Equation, EquationError, Error, Plan, PlanBuilder};

pub struct Gate {
    pub qubits: Vec<usize>,
    /// Its axes are the qubits' new values, and then their old ones.
    pub matrix: ArrayD<Complex64>,
}

pub struct Circuit {
    pub qubits: usize,
    pub gates: Vec<Gate>,
}

impl Circuit {
    /// From the command line: rows, columns and cycles.
    pub fn from_args() -> Result<Self, Box<dyn std::error::Error>> {
        match std::env::args().skip(1).map(|arg| arg.parse()).collect::<Result<Vec<usize>, _>>().as_deref() {
            Ok([]) => Ok(Self::random(4, 5, 14)),
            Ok(&[rows @ 1..=100, columns @ 1..=100, cycles @ 0..=100]) => Ok(Self::random(rows, columns, cycles)),
            _ => Err("give no arguments, or the rows, columns and cycles, each at most 100".into()),
        }
    }

    /// Each cycle has √X, √Y or √W on every qubit, and then fSim gates on one of four patterns of neighbours.
    fn random(rows: usize, columns: usize, cycles: usize) -> Self {
        let (qubits, mut gates, mut random) = (rows * columns, Vec::new(), 1_u64);
        for cycle in 0..cycles {
            for qubit in 0..qubits {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                gates.push(Gate { qubits: vec![qubit], matrix: quarter_turn(((random >> 40) % 3) as f64 * FRAC_PI_4) });
            }
            let pattern = [0, 1, 2, 3, 2, 3, 0, 1][cycle % 8];
            for qubit in (0..qubits).filter(|qubit| (qubit / columns + qubit % columns) % 2 == pattern % 2) {
                let (next, exists) = match pattern / 2 {
                    0 => (qubit + 1, qubit % columns + 1 < columns),
                    _ => (qubit + columns, qubit + columns < qubits),
                };
                gates.extend(exists.then(|| Gate { qubits: vec![qubit, next], matrix: fsim() }));
            }
        }
        Self { qubits, gates }
    }

    /// The equation and the tensors of the amplitude ⟨0…0|circuit|0…0⟩.
    pub fn amplitude(&self) -> Result<(Equation, Vec<ArrayD<Complex64>>), EquationError> {
        let zero = |&wire: &usize| (vec![wire], array![c64(1, 0), c64(0, 0)].into_dyn());
        let mut wires: Vec<_> = (0..self.qubits).collect();
        let mut tensors: Vec<_> = wires.iter().map(zero).collect();
        for gate in &self.gates {
            let old: Vec<_> = gate.qubits.iter().map(|&qubit| wires[qubit]).collect();
            let new: Vec<_> = old.iter().map(|wire| wire + self.qubits).collect();
            gate.qubits.iter().for_each(|&qubit| wires[qubit] += self.qubits);
            tensors.push(([new, old].concat(), gate.matrix.clone()));
        }
        let (terms, tensors): (Vec<_>, _) = tensors.into_iter().chain(wires.iter().map(zero)).unzip();
        Ok((Equation::from_labels(&terms, &[])?, tensors))
    }
}

/// About the axis at this angle from x towards y.
fn quarter_turn(angle: f64) -> ArrayD<Complex64> {
    let across = |angle| -Complex64::I * Complex64::cis(angle);
    array![[c64(1, 0), across(-angle)], [across(angle), c64(1, 0)]].into_dyn() * FRAC_1_SQRT_2
}

/// fSim(π/2, π/6).
fn fsim() -> ArrayD<Complex64> {
    let mut matrix = ArrayD::zeros(vec![2; 4]);
    matrix[[0, 0, 0, 0]] = c64(1, 0);
    matrix[[0, 1, 1, 0]] = -Complex64::I;
    matrix[[1, 0, 0, 1]] = -Complex64::I;
    matrix[[1, 1, 1, 1]] = Complex64::cis(-FRAC_PI_6);
    matrix
}

/// The plan for a sixteenth of the `whole` one's memory. A small circuit gets more, since its kernels alone need that.
pub fn in_a_sixteenth(builder: PlanBuilder<'_>, whole: &Plan) -> Result<Plan, Error> {
    match builder.clone().memory_limit(whole.peak_bytes().unwrap_or(usize::MAX) / 16).build() {
        Err(Error::LimitTooLow { needed: Some(bytes), .. }) => builder.memory_limit(bytes as usize).build(),
        plan => plan,
    }
}
