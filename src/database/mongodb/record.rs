//! A record as BSON, with its id as `_id`. It is written and read as bytes, with no tree between.

use anyhow::{Context, Result, ensure};
use bson::raw::cstr;
use bson::{RawDocument, RawDocumentBuf};

use crate::workload::Fields;

/// What BSON's lengths and eight-byte numbers add to the JSON text, with some to spare.
const GROWTH: usize = 64;

pub fn encode(json: &str) -> Result<RawDocumentBuf> {
    let fields = Fields::parse(json.as_bytes())?;
    let mut record = with_room(json.len() + GROWTH)?;
    record.append(cstr!("_id"), fields.id as i64);
    record.append(cstr!("version"), fields.version as i64);
    record.append(cstr!("number"), fields.number as i64);
    record.append(cstr!("category"), &*fields.category);
    record.append(cstr!("text"), &*fields.text);
    record.append(cstr!("filler"), &*fields.filler);
    Ok(record)
}

/// An empty document that can grow to this size without moving.
fn with_room(bytes: usize) -> Result<RawDocumentBuf> {
    let mut empty = Vec::with_capacity(bytes);
    empty.extend([5, 0, 0, 0, 0]);
    Ok(RawDocumentBuf::from_bytes(empty)?)
}

pub fn decode(record: &RawDocument) -> Result<Fields<'_>> {
    let read = || {
        let number = |name| anyhow::Ok(record.get_i64(name)? as u64);
        let fields = Fields {
            id: number("_id")?,
            version: number("version")?,
            number: number("number")?,
            category: record.get_str("category")?.into(),
            text: record.get_str("text")?.into(),
            filler: record.get_str("filler")?.into(),
        };
        ensure!(record.iter_elements().count() == 6, "it has an extra field");
        Ok(fields)
    };
    read().context("it is not a record")
}

#[cfg(test)]
mod tests {
    use bson::rawdoc;

    use super::*;

    const JSON: &str = r#"{"id":1,"version":2,"number":3,"category":"c","text":"t","filler":"f"}"#;

    #[test]
    fn a_record_comes_back_with_its_fields_and_no_others() {
        let record = encode(JSON).unwrap();
        assert_eq!(decode(&record).unwrap(), Fields::parse(JSON.as_bytes()).unwrap());
        for name in [cstr!("more"), cstr!("version")] {
            let mut longer = record.clone();
            longer.append(name, 2i64);
            assert!(decode(&longer).is_err());
        }
        assert!(decode(&rawdoc! { "_id": 1i64 }).is_err());
    }
}
