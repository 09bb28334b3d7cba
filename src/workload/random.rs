//! Seeded randomness. Digests depend on every bit here, so none of it comes from a library
//! that may change its output.

/// The SplitMix64 generator.
pub struct Random(u64);

impl Random {
    pub fn new(key: &[u64]) -> Random {
        Random(key.iter().fold(0, |state, part| Random(state ^ part).next()))
    }

    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.next()) * u128::from(bound)) >> 64) as u64
    }

    /// From 0 to below 1.
    pub fn unit(&mut self) -> f64 {
        (self.next() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A rank below `count`, where rank `k` has the weight `(k + 1)^-skew`. This is rejection from
    /// the integral of that curve (Hörmann and Derflinger, 1996), which is exact and needs no table.
    pub fn zipf(&mut self, count: u64, skew: f64) -> u64 {
        let power = 1.0 - skew;
        let area = |x: f64| if power == 0.0 { x.ln() } else { (x.ln() * power).exp_m1() / power };
        let place =
            |a: f64| if power == 0.0 { a.exp() } else { ((a * power).ln_1p() / power).exp() };
        let least = area(1.5) - 1.0;
        let most = area(count as f64 + 0.5);
        loop {
            let drawn = least + self.unit() * (most - least);
            let rank = (place(drawn).round() as u64).clamp(1, count);
            // So far out, the curve is flatter than a float can tell.
            if rank > 1 << 40 || drawn >= area(rank as f64 + 0.5) - (rank as f64).powf(-skew) {
                return rank - 1;
            }
        }
    }

    /// The place of one of the weights, with a chance in proportion to it.
    pub fn weighted(&mut self, weights: impl Iterator<Item = f64> + Clone) -> usize {
        let mut left = self.unit() * weights.clone().sum::<f64>();
        let mut chosen = 0;
        for (place, weight) in weights.enumerate().filter(|(_, weight)| *weight > 0.0) {
            chosen = place;
            left -= weight;
            if left < 0.0 {
                break;
            }
        }
        chosen
    }
}

/// FNV-1a of a number's eight bytes, the lowest first.
pub fn fnv1a(value: u64, seed: u64) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    value.to_le_bytes().into_iter().fold(0xcbf2_9ce4_8422_2325 ^ seed, step)
}

/// A shuffle of `0..length` that needs no table: a Feistel network, applied again until the
/// value is in range.
#[derive(Clone, Copy, Debug)]
pub struct Permutation {
    length: u64,
    half_bits: u32,
    keys: [u64; 4],
}

impl Permutation {
    pub fn new(length: u64, random: &mut Random) -> Permutation {
        let bits = length.next_power_of_two().trailing_zeros();
        Permutation { length, half_bits: bits.div_ceil(2), keys: [(); 4].map(|()| random.next()) }
    }

    pub fn at(&self, index: u64) -> u64 {
        self.walk(index, self.keys)
    }

    pub fn index_of(&self, value: u64) -> u64 {
        let [a, b, c, d] = self.keys;
        self.walk(value, [d, c, b, a])
    }

    fn walk(&self, mut value: u64, keys: [u64; 4]) -> u64 {
        let mask = (1 << self.half_bits) - 1;
        loop {
            let mut left = value >> self.half_bits;
            let mut right = value & mask;
            for key in keys {
                (left, right) = (right, left ^ (Random(key ^ right).next() & mask));
            }
            // With the halves swapped at the end, the reversed keys undo the network.
            value = right << self.half_bits | left;
            if value < self.length {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permutation_visits_each_value_once_and_can_be_undone() {
        for length in [1, 2, 3, 64, 65, 1000] {
            let shuffle = Permutation::new(length, &mut Random::new(&[1729]));
            let mut values: Vec<u64> = (0..length).map(|index| shuffle.at(index)).collect();
            assert!(values.iter().map(|&value| shuffle.index_of(value)).eq(0..length));
            assert!(length < 64 || !values.is_sorted());
            values.sort_unstable();
            assert!(values.into_iter().eq(0..length));
        }
    }
}
