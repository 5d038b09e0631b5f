einfold::search_space! {
    struct Tile {
    }
}

fn main() {}
