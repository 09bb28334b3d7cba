//! Records: JSON documents of exactly 1,024 bytes, a pure function of seed, id and version.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Context, Result};
use multiversion::multiversion;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::random::Random;
use crate::model::foreign;

pub const RECORD_BYTES: usize = 1024;
pub const NUMBERS: u64 = 1_000_000;
const CATEGORIES: u64 = 100;
const WORDS: usize = 12;
pub const VOCABULARY: usize = 1000;
/// Three of these make a word.
const SYLLABLES: [&str; 10] = ["ba", "ko", "di", "fu", "ga", "lo", "mi", "nu", "ra", "to"];
static SPELT: [[u8; 6]; VOCABULARY] = {
    let mut all = [[0; 6]; VOCABULARY];
    let mut letter = 0;
    while letter < 6 * VOCABULARY {
        all[letter / 6][letter % 6] = syllables(letter / 6)[letter % 6 / 2].as_bytes()[letter % 2];
        letter += 1;
    }
    all
};

/// A record's content, whatever order or spacing a database gives it back in.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fields<'a> {
    pub id: u64,
    pub version: u64,
    pub number: u64,
    #[serde(borrow)]
    pub category: Cow<'a, str>,
    #[serde(borrow)]
    pub text: Cow<'a, str>,
    #[serde(borrow)]
    pub filler: Cow<'a, str>,
}

impl<'a> Fields<'a> {
    /// Reads the JSON text that was written, in any order and spacing.
    pub fn parse(json: &'a [u8]) -> Result<Fields<'a>> {
        serde_json::from_slice(json).context("it is not a record")
    }

    pub(crate) fn hash(&self) -> [u8; 32] {
        let mut hash = Sha256::new();
        for number in [self.id, self.version, self.number] {
            hash.update(number.to_le_bytes());
        }
        for text in [&self.category, &self.text, &self.filler] {
            hash.update((text.len() as u64).to_le_bytes());
            hash.update(text.as_bytes());
        }
        hash.finalize().into()
    }
}

/// What queries can ask of a record. It is far cheaper to make than the whole.
pub struct Facets {
    pub number: u64,
    pub category: u64,
    /// Places in the vocabulary.
    pub words: [usize; WORDS],
}

impl Facets {
    pub fn of(seed: u64, id: u64, version: u64) -> Facets {
        Facets::draw(&mut Random::new(&[seed, id, version]))
    }

    fn draw(random: &mut Random) -> Facets {
        let number = random.below(NUMBERS);
        let category = random.below(CATEGORIES);
        let mut words = [0; WORDS];
        words.fill_with(|| random.below(VOCABULARY as u64) as usize);
        Facets { number, category, words }
    }

    /// The first words, none twice.
    pub fn first_words(&self, count: usize) -> Vec<usize> {
        let new = |&(at, word): &(usize, &usize)| !self.words[..at].contains(word);
        self.words.iter().enumerate().filter(new).map(|(_, word)| *word).take(count).collect()
    }
}

pub const fn syllables(word: usize) -> [&'static str; 3] {
    [SYLLABLES[word / 100], SYLLABLES[word / 10 % 10], SYLLABLES[word % 10]]
}

/// A buffer that holds one record after another.
#[derive(Clone)]
pub struct Record {
    /// With room for the filler's last eight bytes to run over the end.
    bytes: [u8; RECORD_BYTES + 8],
    numbers: [u64; 3],
    texts: [Range<usize>; 3],
}

impl Default for Record {
    fn default() -> Record {
        Record { bytes: [0; _], numbers: [0; 3], texts: Default::default() }
    }
}

/// Six bits as one of `A-Za-z0-9-_`, none of which JSON escapes. Unlike a table, this arithmetic
/// compiles to vector instructions.
fn character(byte: u8) -> u8 {
    let bits = byte & 63;
    let from = |least: i8, step: i8| if bits as i8 >= least { step as u8 } else { 0 };
    [from(26, 6), from(52, -75), from(62, -13), from(63, 49)]
        .into_iter()
        .fold(bits + b'A', u8::wrapping_add)
}

/// Most of a record's cost. AVX2 halves it, where the CPU has that.
#[multiversion(targets("x86_64+avx2"))]
pub fn scribble(eights: &mut [[u8; 8]], mut random: Random) {
    eights.iter_mut().for_each(|eight| *eight = random.next().to_le_bytes());
    eights.as_flattened_mut().iter_mut().for_each(|byte| *byte = character(*byte));
}

impl Record {
    pub fn fill(&mut self, seed: u64, id: u64, version: u64) -> &Record {
        let mut random = Random::new(&[seed, id, version]);
        let Facets { number, category, words } = Facets::draw(&mut random);
        let mut end = 0;
        let mut digits = itoa::Buffer::new();
        let mut put = |piece: &[u8]| {
            self.bytes[end..end + piece.len()].copy_from_slice(piece);
            end += piece.len();
            end
        };
        // Digit by digit, which for so few is quicker than a call to copy them.
        put(br#"{"id":"#);
        digits.format(id).bytes().for_each(|digit| _ = put(&[digit]));
        put(br#","version":"#);
        digits.format(version).bytes().for_each(|digit| _ = put(&[digit]));
        put(br#","number":"#);
        digits.format(number).bytes().for_each(|digit| _ = put(&[digit]));
        let [tens, ones] = [category / 10, category % 10].map(|digit| b'0' + digit as u8);
        let category = put(br#","category":""#)..put(&[b'c', tens, ones]);

        let mut text = put(br#"","text":""#)..put(&SPELT[words[0]]);
        for &word in &words[1..] {
            put(b" ");
            text.end = put(&SPELT[word]);
        }

        let filler = put(br#"","filler":""#)..RECORD_BYTES - 2;
        let whole = &mut self.bytes[filler.start..][..filler.len().next_multiple_of(8)];
        scribble(whole.as_chunks_mut().0, random);
        self.bytes[filler.end..RECORD_BYTES].copy_from_slice(br#""}"#);

        self.numbers = [id, version, number];
        self.texts = [category, text, filler];
        self
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..RECORD_BYTES]
    }

    pub fn json(&self) -> &str {
        str::from_utf8(self.bytes()).expect("a record is ASCII")
    }

    pub fn fields(&self) -> Fields<'_> {
        let [id, version, number] = self.numbers;
        let json = self.json();
        let [category, text, filler] = self.texts.clone().map(|range| json[range].into());
        Fields { id, version, number, category, text, filler }
    }

    /// How `found` differs from this record, to follow the words "record N".
    pub fn difference(&self, found: &Fields) -> Option<String> {
        // As bytes, or the record would first be read through as text.
        let texts = [&found.category, &found.text, &found.filler].map(|text| text.as_bytes());
        let is_same = [found.id, found.version, found.number] == self.numbers
            && texts == self.texts.clone().map(|range| &self.bytes[range]);
        if is_same {
            return None;
        }
        let expected = self.fields();
        if found.id == expected.id && found.version != expected.version {
            // Only an earlier version is a number of ours.
            let is_ours = found.version < expected.version;
            let version = if is_ours { found.version.to_string() } else { foreign(found.version) };
            Some(format!("is at version {version}, not {}", expected.version))
        } else {
            Some("has altered content".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_record_is_1024_bytes_of_json_with_its_fields() {
        let mut record = Record::default();
        for id in [1, 99, 100_000_000, u64::MAX] {
            record.fill(1729, id, 2);
            assert_eq!(record.json().len(), RECORD_BYTES);
            assert_eq!(Fields::parse(record.json().as_bytes()).unwrap(), record.fields());
            assert_eq!(record.fields().text.split(' ').count(), WORDS);
        }
    }

    #[test]
    fn the_filler_has_the_url_safe_alphabet_of_base64() {
        let alphabet = base64::alphabet::URL_SAFE.as_str().bytes();
        assert!((0..=255).map(character).eq(alphabet.cycle().take(256)));
    }

    #[test]
    fn seed_id_and_version_each_change_the_content() {
        let filler = |seed, id, version| {
            Record::default().fill(seed, id, version).fields().filler.into_owned()
        };
        assert_eq!(filler(1, 2, 3), filler(1, 2, 3));
        for other in [filler(0, 2, 3), filler(1, 3, 3), filler(1, 2, 4), filler(1, 3, 2)] {
            assert_ne!(filler(1, 2, 3), other);
        }
    }

    #[test]
    fn many_records_compress_by_less_than_two_to_one() {
        let mut packed = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::best());
        for id in 0..500 {
            packed.write_all(Record::default().fill(1729, id, 1).json().as_bytes()).unwrap();
        }
        assert!(packed.finish().unwrap().len() * 2 > 500 * RECORD_BYTES);
    }

    #[test]
    fn an_added_field_is_not_a_record() {
        let json = Record::default().fill(1729, 1, 1).json().replacen('{', r#"{"more":1,"#, 1);
        assert!(Fields::parse(json.as_bytes()).is_err());
    }
}
