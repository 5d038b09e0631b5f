//! Finds the ground state of a Majumdar–Ghosh spin chain by sweeping a complex matrix product state (one-site DMRG).
//!
//! The bonds change from site to site, so each `einsum!` meets many shapes. The exact energy is -3/8 a site.
//!
//! `cargo run --release --example sweep -- [EVEN_NUMBER_OF_SITES LARGEST_BOND]`

use std::error::Error;
use std::f64::consts::PI;
use std::time::Instant;

use einfold::{conj, einsum};
use ndarray::{Array3, Array4, ArrayRef2, Axis, array, s};
use num_complex::{Complex64, c64};

type Tensor = Array3<Complex64>;

const ONE: Complex64 = Complex64::ONE;

struct Chain {
    /// Each is `[left bond, spin, right bond]`.
    sites: Vec<Tensor>,
    /// At each bond, the energy's terms on the side away from the site at work: `[bra, operator, ket]`.
    environments: Vec<Tensor>,
    /// One site of `Σ S(i)·S(i + 1) + ½ S(i)·S(i + 2)`: `[left bond, bra, ket, right bond]`.
    operator: Array4<Complex64>,
}

impl Chain {
    fn new(length: usize, largest_bond: usize) -> Self {
        let (o, h, i) = (Complex64::ZERO, c64(0.5, 0.0), c64(0.0, 0.5));
        let (spin, identity) =
            (array![[[o, h], [h, o]], [[o, -i], [i, o]], [[h, o], [o, -h]]], array![[ONE, o], [o, ONE]]);
        let mut operator = Array4::zeros((8, 2, 2, 8));
        let mut set = |from, to, matrix: &ArrayRef2<_>| operator.slice_mut(s![from, .., .., to]).assign(matrix);
        set(0, 0, &identity);
        set(7, 7, &identity);
        for (axis, spin) in spin.outer_iter().enumerate() {
            set(0, 1 + axis, &spin);
            set(1 + axis, 7, &spin);
            set(1 + axis, 4 + axis, &identity);
            set(4 + axis, 7, &(&spin * h));
        }

        let bond = |k: usize| {
            let arch = largest_bond as f64 * (PI * k as f64 / length as f64).sin().sqrt();
            arch.min(2_f64.powi(k.min(length - k) as i32)).round().max(1.0) as usize
        };
        let noise = |k, (a, s, b)| Complex64::cis(((1 + k + 7 * a + 31 * s + 101 * b) as f64).powi(3));
        let sites = (0..length).map(|k| Tensor::from_shape_fn((bond(k), 2, bond(k + 1)), |at| noise(k, at))).collect();
        let mut environments = vec![Tensor::zeros((1, 8, 1)); length + 1];
        (environments[0][[0, 0, 0]], environments[length][[0, 7, 0]]) = (ONE, ONE);
        Self { sites, environments, operator }
    }

    /// Takes so many steps downhill at each site, from left to right, and then turns the chain round.
    fn sweep(&mut self, steps: usize) -> Result<f64, einfold::Error> {
        let mut energy = f64::NAN;
        for k in 0..self.sites.len() {
            if steps > 0 {
                energy = self.relax(k, steps)?;
            }
            if let [site, next, ..] = &mut self.sites[k..] {
                let basis = orthonormal(site.clone())?;
                *next = einsum!("asb,asc,ctd->btd", conj(&basis), site, next)?;
                *next /= norm(next)?;
                self.environments[k + 1] =
                    einsum!("awb,asc,wstx,btd->cxd", self.environments[k], conj(&basis), self.operator, basis)?;
                *site = basis;
            }
        }
        self.sites.reverse();
        self.sites.iter_mut().for_each(|site| site.swap_axes(0, 2));
        self.environments.reverse();
        self.operator.swap_axes(0, 3);
        Ok(energy)
    }

    /// Steepest descent on one site, each step to the lowest energy in the plane of the site and its gradient.
    fn relax(&mut self, k: usize, steps: usize) -> Result<f64, einfold::Error> {
        let (left, right, x) = (&self.environments[k], &self.environments[k + 1], &mut self.sites[k]);
        let apply = |x: &Tensor| einsum!("awb,wstx,cxd,btd->asc", left, self.operator, right, x);
        let mut hx = apply(x)?;
        for _ in 0..steps {
            let energy = einsum!("asc,asc->", conj(&*x), hx)?;
            let mut gradient = &hx - &*x * energy;
            let slope = norm(&gradient)?;
            if slope.re < 1e-7 {
                break;
            }
            gradient /= slope;
            let hg = apply(&gradient)?;
            let rise = einsum!("asc,asc->", conj(&gradient), hg)? - energy;
            let (sin, cos) = (0.5 * (-2.0 * slope.re).atan2(rise.re)).sin_cos();
            x.zip_mut_with(&gradient, |x, g| *x = *x * cos + g * sin);
            hx.zip_mut_with(&hg, |x, g| *x = *x * cos + g * sin);
        }
        Ok(einsum!("asc,asc->", conj(&*x), hx)?.re)
    }
}

fn norm(x: &Tensor) -> Result<Complex64, einfold::Error> {
    Ok(einsum!("asc,asc->", conj(x), x)?.sqrt())
}

/// Gram–Schmidt over the right bond. Projecting twice keeps nearly dependent columns orthogonal.
fn orthonormal(mut site: Tensor) -> Result<Tensor, einfold::Error> {
    for c in 0..site.dim().2 {
        let (done, rest) = site.view_mut().split_at(Axis(2), c);
        let mut column = rest.index_axis_move(Axis(2), 0);
        for _ in 0..2 {
            let overlaps = einsum!("asc,as->c", conj(&done), column)?;
            einsum!("asc,c->as").accumulate(-ONE, (&done, &overlaps), ONE, &mut column)?;
        }
        column /= einsum!("as,as->", conj(&column), column)?.sqrt();
    }
    Ok(site)
}

fn main() -> Result<(), Box<dyn Error>> {
    let argument = |index, default| std::env::args().nth(index).map_or(Ok(default), |text| text.parse());
    let (length, largest_bond) = (argument(1, 40)?, argument(2, 64)?);
    let (mut chain, exact) = (Chain::new(length, largest_bond), -0.375 * length as f64);

    chain.sweep(0)?;
    for sweep in 1..=50 {
        let start = Instant::now();
        let energy = chain.sweep(5)?;
        println!("sweep {sweep}: energy {energy:.8} in {:.1?}", start.elapsed());
        if (energy - exact).abs() < 1e-6 {
            return Ok(());
        }
    }
    Err(format!("the energy did not reach {exact}").into())
}
