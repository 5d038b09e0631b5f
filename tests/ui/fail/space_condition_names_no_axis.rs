einfold::search_space! {
    struct Tile {
        rows: usize in [1],
        where columns > 1,
    }
}

fn main() {}
