einfold::search_space! {
    struct Tile {
        rows: usize in [1.5, 2.5],
    }
}

fn main() {}
