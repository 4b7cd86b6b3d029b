pub(crate) const ROTATIONS: [u32; 8] = [13, 15, 26, 6, 17, 29, 16, 24];
pub(crate) const KEY_PARITY: u32 = 0x1bd1_1bda;

/// Threefry-2x32 with 20 rounds, in counter mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreeFry {
    key: u64,
    counter: u64,
    second_word: Option<u32>,
}

impl ThreeFry {
    /// The stream of the state `[key, counter]`.
    pub fn new(key: u64, counter: u64) -> Self {
        Self { key, counter, second_word: None }
    }

    /// The counter of the first block that has not been started.
    pub fn counter(&self) -> u64 {
        self.counter
    }

    /// One block of the cipher.
    pub fn block(key: u64, counter: u64) -> [u32; 2] {
        let (low, high) = (key as u32, (key >> 32) as u32);
        let subkeys = [low, high, low ^ high ^ KEY_PARITY];
        let inject = |[a, b]: [u32; 2], step: usize| {
            [
                a.wrapping_add(subkeys[step % 3]),
                b.wrapping_add(subkeys[(step + 1) % 3]).wrapping_add(step as u32),
            ]
        };
        let mut words = inject([counter as u32, (counter >> 32) as u32], 0);
        for round in 0..20 {
            let sum = words[0].wrapping_add(words[1]);
            words = [sum, words[1].rotate_left(ROTATIONS[round % 8]) ^ sum];
            if round % 4 == 3 {
                words = inject(words, round / 4 + 1);
            }
        }
        words
    }

    pub(super) fn next_word(&mut self) -> u32 {
        self.second_word.take().unwrap_or_else(|| {
            let [first, second] = Self::block(self.key, self.counter);
            self.counter = self.counter.wrapping_add(1);
            self.second_word = Some(second);
            first
        })
    }
}
