// paths_rust MODE ROUNDS: "plain" follows a known call path; "busy" sorts, hashes and formats on
// short-lived threads. A round is a millisecond of CPU time: for "busy", roughly.
use std::collections::{BTreeMap, HashMap};

extern "C" {
    fn clock() -> u64; // CPU time, in microseconds.
}

#[inline(never)]
#[no_mangle]
fn leaf(rounds: u64) -> u64 {
    let mut sum = 0;
    while unsafe { clock() } < rounds * 1000 {
        for i in 0..1_000_000 {
            unsafe { std::ptr::write_volatile(&mut sum, std::ptr::read_volatile(&sum) ^ i) };
        }
    }
    sum
}

#[inline(never)]
#[no_mangle]
fn outer(rounds: u64) {
    println!("{}", leaf(rounds));
}

fn index_words(seed: u64) -> usize {
    let mut words: Vec<String> =
        (0..2000).map(|i| format!("{:x}", (seed + i) * 7919 % 1009)).collect();
    words.sort();
    let mut counts = HashMap::new();
    for word in words {
        *counts.entry(word).or_insert(0) += 1;
    }
    counts.into_iter().collect::<BTreeMap<String, u32>>().len()
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let rounds: u64 = arguments[2].parse().unwrap();
    if arguments[1] == "plain" {
        outer(rounds);
    } else {
        for batch in 0..rounds / 50 {
            let work = move || (0..50).map(|i| index_words(batch + i)).sum::<usize>();
            assert!(std::thread::spawn(work).join().unwrap() > 0);
        }
    }
    println!("done");
}
