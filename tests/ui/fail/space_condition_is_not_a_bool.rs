einfold::search_space! {
    struct Tile {
        rows: usize in [1],
        where rows + 1,
    }
}

fn main() {}
