einfold::search_space! {
    struct Tile {
        rows: usize in [1]
        wide: bool,
    }
}

fn main() {}
