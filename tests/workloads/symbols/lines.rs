// Like lines.c.
#[inline(always)]
fn innermost() {
    unsafe { std::arch::asm!("2: dec {0}; jnz 2b", inout(reg) 100000u64 => _) } // The hot line.
}

#[inline(always)]
fn between() {
    innermost();
}

fn main() {
    println!("ready");
    loop {
        between();
    }
}
