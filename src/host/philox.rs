/// Philox-4x32 with 10 rounds, in counter mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Philox {
    key: u64,
    counter: u128,
    words: [u32; 4],
    words_used: usize,
}

impl Philox {
    /// The stream of the state `[key, counter]`, in which XLA takes the key for the high half of
    /// the counter too.
    pub fn new(key: u64, counter: u64) -> Self {
        Self::with_long_counter(key, u128::from(key) << 64 | u128::from(counter))
    }

    /// The stream of the state `[key, counter's low half, counter's high half]`.
    pub fn with_long_counter(key: u64, counter: u128) -> Self {
        Self { key, counter, words: [0; 4], words_used: 4 }
    }

    /// The counter of the first block that has not been started.
    pub fn counter(&self) -> u128 {
        self.counter
    }

    /// One block of the cipher.
    pub fn block(key: u64, counter: u128) -> [u32; 4] {
        let start = [0, 32, 64, 96].map(|shift| (counter >> shift) as u32);
        (0..10u32).fold(start, |[a, b, c, d], round| {
            let low_key = (key as u32).wrapping_add(round.wrapping_mul(0x9e37_79b9));
            let high_key = ((key >> 32) as u32).wrapping_add(round.wrapping_mul(0xbb67_ae85));
            let (a_low, a_high) = a.carrying_mul(0xd251_1f53, 0);
            let (c_low, c_high) = c.carrying_mul(0xcd9e_8d57, 0);
            [c_high ^ b ^ low_key, c_low, a_high ^ d ^ high_key, a_low]
        })
    }

    pub(super) fn next_word(&mut self) -> u32 {
        if self.words_used == self.words.len() {
            self.words = Self::block(self.key, self.counter);
            self.counter = self.counter.wrapping_add(1);
            self.words_used = 0;
        }
        self.words_used += 1;
        self.words[self.words_used - 1]
    }
}
