use einfold::einsum;

fn main() {
    let equation = "i->";
    einsum!(equation, [1.0]);
}
