use einfold::einsum;

fn sum<D: ndarray::Dimension>(a: &ndarray::Array<f64, D>) {
    let _ = einsum!("...->...", a);
}

fn main() {
    sum(&ndarray::arr0(1.0));
}
