//! A set of numbers at one bit each, which grows as it is filled.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BitSet(Vec<u64>);

impl BitSet {
    pub fn contains(&self, number: u64) -> bool {
        self.0.get(number as usize / 64).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    /// Returns whether it is new.
    pub fn insert(&mut self, number: u64) -> bool {
        let is_new = !self.contains(number);
        let word = number as usize / 64;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (number % 64);
        is_new
    }

    /// One above the highest number in it.
    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |last| self.0.len() as u64 * 64 - u64::from(last.leading_zeros()))
    }

    pub fn merge(&mut self, other: &BitSet) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }
}
