//! A Rust program for `-Zinstrument-xray=always`.

#[inline(never)]
fn leaf(x: u64) -> u64 {
    std::hint::black_box(x + 1)
}

#[inline(never)]
fn other(x: u64) -> u64 {
    std::hint::black_box(x * 3)
}

fn main() {
    println!("{}", other(leaf(leaf(leaf(std::hint::black_box(0))))));
}
