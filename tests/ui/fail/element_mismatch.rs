use einfold::einsum;

fn main() {
    let (a, b) = (ndarray::Array2::<f64>::ones((2, 2)), ndarray::Array2::<f32>::ones((2, 2)));
    let _ = einsum!("ij,jk->ik", a, b);
}
