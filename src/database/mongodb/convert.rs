//! Between JSON and BSON, with every number's value kept.

use std::fmt::Write;

use anyhow::{Result, bail};
use bson::raw::CString;
use bson::{RawArrayBuf, RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use crate::workload::rows::{Json, Number, members, push_text};

/// Adds the members of a JSON object.
pub fn with_members(mut document: RawDocumentBuf, object: &str) -> Result<RawDocumentBuf> {
    for (name, value) in members(object)? {
        document.append(CString::try_from(&*name)?, to_bson(value)?);
    }
    Ok(document)
}

/// A number gets the type that `mongoimport` gives it, unless that would round it.
pub fn to_bson(value: &str) -> Result<RawBson> {
    Ok(match Json::of(value)? {
        Json::Null => RawBson::Null,
        Json::Bool(truth) => truth.into(),
        Json::Text(text) => text.into_owned().into(),
        Json::Number(number) => match Number::of(number)? {
            Number::Integer(integer) => {
                i32::try_from(integer).map_or(integer.into(), RawBson::Int32)
            }
            Number::Double(double) => double.into(),
            Number::Long(decimal) => RawBson::Decimal128(decimal.to_string().parse()?),
        },
        Json::List(items) => {
            let mut array = RawArrayBuf::new();
            for item in items {
                array.push(to_bson(item)?);
            }
            array.into()
        }
        Json::Object(_) => with_members(RawDocumentBuf::new(), value)?.into(),
    })
}

/// Without its `_id`.
pub fn to_json(record: &RawDocument) -> Result<String> {
    let mut json = String::with_capacity(2 * record.as_bytes().len());
    push_object(&mut json, record, Some("_id")).map(|()| json)
}

fn push_object(json: &mut String, document: &RawDocument, left_out: Option<&str>) -> Result<()> {
    json.push('{');
    for element in document {
        let (name, value) = element?;
        if Some(name.as_str()) != left_out {
            json.extend((!json.ends_with('{')).then_some(','));
            push_text(json, name.as_str());
            json.push(':');
            push_value(json, value)?;
        }
    }
    json.push('}');
    Ok(())
}

fn push_value(json: &mut String, value: RawBsonRef) -> Result<()> {
    match value {
        RawBsonRef::Null => *json += "null",
        RawBsonRef::Boolean(truth) => write!(json, "{truth}")?,
        RawBsonRef::String(text) => push_text(json, text),
        RawBsonRef::Int32(integer) => write!(json, "{integer}")?,
        RawBsonRef::Int64(integer) => write!(json, "{integer}")?,
        RawBsonRef::Double(double) => write!(json, "{double:e}")?,
        RawBsonRef::Decimal128(decimal) => write!(json, "{decimal}")?,
        RawBsonRef::Document(document) => push_object(json, document, None)?,
        RawBsonRef::Array(items) => {
            json.push('[');
            for item in items {
                json.extend((!json.ends_with('[')).then_some(','));
                push_value(json, item?)?;
            }
            json.push(']');
        }
        _ => bail!("it has a value of a type that JSON lacks"),
    }
    Ok(())
}
