einfold::search_space! {
    struct Tile {
        rows: usize in [1],
        rows: usize in [2],
    }
}

fn main() {}
