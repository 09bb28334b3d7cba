//! Latency histograms: their range, their percentiles and their form in a file.

use anyhow::{Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};

use crate::model::Latency;

pub type Histogram = hdrhistogram::Histogram<u64>;

pub const HIGHEST_US: u64 = 120_000_000;
const DIGITS: u8 = 3;
/// A percentile with fewer samples than this beyond it is marked.
const ENOUGH_SAMPLES: u64 = 10;
/// No run comes near this, and a forged histogram below it cannot overflow a sum.
const MOST_SAMPLES: u64 = 1 << 44;

pub fn empty() -> Histogram {
    Histogram::new_with_bounds(1, HIGHEST_US, DIGITS).expect("the bounds are valid")
}

pub fn latency(histogram: &Histogram) -> Option<Latency> {
    let count = histogram.len();
    // The nearest rank, in integers, so that every release computes the same figure.
    let at = |percent: u64| {
        let rank = (count * percent).div_ceil(100);
        let mut seen = 0;
        histogram.iter_recorded().find_map(|bucket| {
            seen += bucket.count_at_value();
            (seen >= rank).then(|| bucket.value_iterated_to())
        })
    };
    let few = [50, 95, 99].into_iter().filter(|p| count * (100 - p) < ENOUGH_SAMPLES * 100);
    Some(Latency {
        p50: at(50)?,
        p95: at(95)?,
        p99: at(99)?,
        max: at(100)?,
        few_samples: few.map(|percent| format!("p{percent}")).collect(),
    })
}

pub fn encode(histogram: &Histogram) -> String {
    let mut bytes = Vec::new();
    V2DeflateSerializer::new()
        .serialize(histogram, &mut bytes)
        .expect("real counts fit the format, and a vector takes any bytes");
    BASE64_STANDARD.encode(bytes)
}

pub fn decode(text: &str) -> Result<Histogram> {
    let bytes = BASE64_STANDARD.decode(text)?;
    // The library allocates what a header asks for, so a stranger's header is checked first.
    let plain = inflate(&bytes)?;
    let ours = inflate(&BASE64_STANDARD.decode(encode(&empty()))?)?;
    let theirs = &plain;
    ensure!(theirs.len() >= 40 && theirs[..4] == ours[..4], "it is not an HdrHistogram V2");
    ensure!(theirs[8..40] == ours[8..40], "its range or precision is not the method's");
    let stated = u32::from_be_bytes(theirs[4..8].try_into()?) as usize;
    ensure!(stated == theirs.len() - 40, "its length is not the stated one");
    let histogram: Histogram = Deserializer::new()
        .deserialize(&mut plain.as_slice())
        .map_err(|error| anyhow!("{error}"))?;
    ensure!(histogram.len() <= MOST_SAMPLES, "it holds an impossible number of samples");
    Ok(histogram)
}

pub fn sum<'a>(encoded: impl Iterator<Item = &'a String>) -> Result<Histogram> {
    let mut sum = empty();
    for text in encoded {
        sum.add(decode(text)?)?;
    }
    Ok(sum)
}

fn inflate(bytes: &[u8]) -> Result<Vec<u8>> {
    use std::io::Read;
    let mut plain = Vec::new();
    let deflated = bytes.get(8..).unwrap_or_default();
    flate2::read::ZlibDecoder::new(deflated).take(1 << 20).read_to_end(&mut plain)?;
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_ranks_and_thin_ones_are_marked() {
        let mut histogram = empty();
        (1..=200).for_each(|us| histogram.record(us).unwrap());
        let expected =
            Latency { p50: 100, p95: 190, p99: 198, max: 200, few_samples: vec!["p99".into()] };
        assert_eq!(latency(&histogram), Some(expected));
        assert_eq!(latency(&empty()), None);
    }

    #[test]
    fn a_histogram_survives_its_file_form() {
        let mut histogram = empty();
        [1, 999, HIGHEST_US].into_iter().for_each(|us| histogram.record(us).unwrap());
        assert_eq!(decode(&encode(&histogram)).unwrap(), histogram);
    }

    #[test]
    fn foreign_and_forged_histograms_are_refused() {
        let wide = Histogram::new_with_bounds(1, 1 << 40, 3).unwrap();
        let mut huge = empty();
        huge.record_n(5, 1 << 60).unwrap();
        for text in [&encode(&wide), &encode(&huge), "", "AAAA", "not base64"] {
            assert!(decode(text).is_err(), "{text}");
        }
    }
}
