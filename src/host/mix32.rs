use super::ThreeFry;

const RUN: u64 = 1 << 24;

/// `mix32`: a 32-bit hash of the word's index, under a new key from [`ThreeFry`] every 2^24 words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mix32 {
    keys: ThreeFry,
    run_key: [u32; 2],
    index: u64,
}

impl Mix32 {
    /// The stream of the state `[key, counter]`.
    pub fn new(key: u64, counter: u64) -> Self {
        Self { keys: ThreeFry::new(key, counter), run_key: [0; 2], index: 0 }
    }

    /// The counter of the first run that has not been started.
    pub fn counter(&self) -> u64 {
        self.keys.counter()
    }

    pub(super) fn next_word(&mut self) -> u32 {
        if self.index.is_multiple_of(RUN) {
            self.run_key = [self.keys.next_word(), self.keys.next_word()];
        }
        let inner = mix(self.run_key[0].wrapping_add(self.index as u32));
        self.index = self.index.wrapping_add(1);
        mix(inner ^ self.run_key[1]).wrapping_add(inner)
    }
}

fn mix(x: u32) -> u32 {
    let x = (x ^ x >> 16).wrapping_mul(0x21f0_aaad);
    let x = (x ^ x >> 15).wrapping_mul(0x735a_2d97);
    x ^ x >> 15
}
