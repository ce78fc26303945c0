//! Spins and naps for ever under a chain of Rust functions. One of their names holds a semicolon.
use std::{ptr, thread, time::Duration};

trait Drain {
    fn drain(&self) -> u64;
}

impl Drain for [u8; 4] {
    #[inline(never)]
    fn drain(&self) -> u64 {
        let mut rounds = 0u64;
        println!("ready");
        while unsafe { ptr::read_volatile(&self[0]) } == 0 {
            for _ in 0..1_000_000 {
                unsafe { ptr::write_volatile(&mut rounds, rounds + 1) };
            }
            thread::sleep(Duration::from_millis(1));
        }
        rounds
    }
}

#[inline(never)]
fn middle() -> u64 {
    [0u8; 4].drain() + 1
}

#[inline(never)]
fn outer() -> u64 {
    middle() + 1
}

fn main() {
    println!("{}", outer());
}
