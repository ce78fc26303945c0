// Calls a function 14 times.
mod shop {
    #[inline(never)]
    pub fn add(item: &u64) -> u64 {
        unsafe { std::ptr::read_volatile(item) }
    }
}

fn main() {
    assert_eq!((0..14).map(|item| shop::add(&item)).sum::<u64>(), 91);
}
