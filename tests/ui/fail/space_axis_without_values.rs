einfold::search_space! {
    struct Tile {
        rows: usize,
    }
}

fn main() {}
