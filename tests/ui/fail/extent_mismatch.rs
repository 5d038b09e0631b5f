use einfold::einsum;

fn main() {
    let (a, b) = ([[1.0; 3]; 2], [[1.0; 5]; 4]);
    let _ = einsum!("[row inner], [inner column] -> [row column]", a, b);
}
