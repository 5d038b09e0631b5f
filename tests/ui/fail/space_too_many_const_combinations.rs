einfold::search_space! {
    struct Tile {
        const rows: usize in 0..100,
        const columns: usize in 0..100,
    }
}

fn main() {}
