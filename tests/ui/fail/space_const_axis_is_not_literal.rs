einfold::search_space! {
    struct Tile {
        const rows: usize in (1..8).step_by(2),
    }
}

fn main() {}
