use einfold::einsum;

fn main() {
    let mut a = ndarray::Array2::<f64>::ones((2, 2));
    let _ = einsum!("ij->ji").eval_into((a.view(),), &mut a);
}
