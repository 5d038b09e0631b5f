use einfold::einsum;

fn main() {
    let (a, mut out) = (ndarray::Array2::<f64>::ones((2, 2)), ndarray::Array1::zeros(2));
    let _ = einsum!("ij->ji").eval_into((&a,), &mut out);
}
