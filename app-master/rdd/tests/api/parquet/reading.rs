//! Which columns and rows a type gets, and which conversions are refused.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use bobbin::{Data, Date, Decimal, Error, Files, Folder, Timestamp};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use super::{footer, read, record, saved};
use crate::{assert_fails, local, sorted};

/// A value that was saved as one type, read as another.
fn retyped<To: Data>(value: impl Data) -> Result<To, Error> {
    read(&saved([value]).file).map(|mut all| all.remove(0))
}

/// A column `n` that counts from 0, in row groups of 100.
fn write_numbers(path: &Path, count: i64) {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..count));
    let batch = RecordBatch::try_from_iter([("n", numbers)]).unwrap();
    let options = WriterProperties::builder().set_max_row_group_row_count(Some(100)).build();
    let mut out = ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(options));
    out.as_mut().unwrap().write(&batch).unwrap();
    out.unwrap().close().unwrap();
}

#[test]
fn each_row_group_is_in_one_partition_however_the_file_is_divided() {
    let file = tempfile::NamedTempFile::new().unwrap();
    write_numbers(file.path(), 2050);
    for partitions in [1, 4, 100] {
        let files = Files::new(file.path()).min_partitions(partitions);
        let parts = local().parquet::<i64>(files).unwrap().glom().collect().unwrap();
        assert_eq!(parts.concat(), Vec::from_iter(0..2050));
        assert!(parts.iter().all(|part| part.len() <= 2050 * 2 / partitions + 100));
    }
}

#[test]
fn a_row_group_beyond_what_a_task_holds_is_read_in_steps() {
    let text = |row: usize| format!("{row:08}").repeat(8 << 10);
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values((0..300).map(text)));
    let batch = RecordBatch::try_from_iter([("a", texts.clone()), ("b", texts)]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut out = ArrowWriter::try_new(file.as_file(), batch.schema(), None).unwrap();
    out.write(&batch).unwrap();
    assert!(out.close().unwrap().row_group(0).compressed_size() > 36 << 20);
    let rows = local().parquet::<(String, String)>(file.path()).unwrap();
    let rows = rows.map(|(a, b)| (a == b).then_some(a)).collect().unwrap();
    assert!(rows.into_iter().eq((0..300).map(text).map(Some)));
}

#[test]
fn a_bad_record_is_named_by_its_row_in_the_file_or_skipped() {
    let (ctx, file) = (local(), tempfile::NamedTempFile::new().unwrap());
    write_numbers(file.path(), 300);
    let words = [file.path().to_str().unwrap(), "row 257", "column `n`", "256 is out of", "u8"];
    assert_fails(read::<u8>(Files::new(file.path()).min_partitions(3)), &words);

    let skipped = ctx.accumulator();
    let files = || Files::new(file.path()).skip_bad_records(&skipped);
    assert_eq!(ctx.parquet::<u8>(files()).unwrap().collect().unwrap(), Vec::from_iter(0..=255));
    assert_eq!(skipped.value(), 44);
    assert_fails(ctx.parquet::<bool>(files()).unwrap().count(), &["holds integers", "a bool"]);
}

#[test]
fn only_the_columns_of_the_type_are_read() {
    record!(Inner { kept: u8, spoilt: String });
    record!(Wide { id: u32, spoilt: String, inner: Vec<Inner> });
    let inner = vec![Inner { kept: 2, spoilt: "b".into() }];
    let saved = saved([Wide { id: 1, spoilt: "a".into(), inner }]);
    let mut bytes = fs::read(&saved.file).unwrap();
    for leaf in [1, 3] {
        let (start, length) = footer(&saved.file).row_group(0).column(leaf).byte_range();
        bytes[start as usize..][..length as usize].fill(0xff);
    }
    fs::write(&saved.file, bytes).unwrap();

    record!(Kept { kept: u8 });
    record!(Narrow { inner: Vec<Kept>, id: u32 });
    assert_eq!(
        read::<Narrow>(&saved.file).unwrap(),
        [Narrow { inner: vec![Kept { kept: 2 }], id: 1 }]
    );
    assert_fails(read::<Wide>(&saved.file), &["undamaged"]);
}

#[test]
fn a_value_is_converted_only_if_nothing_is_lost() {
    let (day, cents) = (Date::MAX, "2.50".parse::<Decimal<2>>().unwrap());
    assert_eq!(retyped::<i128>(u64::MAX).unwrap(), u64::MAX.into());
    assert_eq!(retyped::<f64>(0.5_f32).unwrap(), 0.5);
    assert_eq!(retyped::<f64>(1_i64 << 53).unwrap(), 2_f64.powi(53));
    assert_eq!(retyped::<Decimal<1>>(cents).unwrap(), cents.round());
    assert_eq!(retyped::<Decimal<9>>(cents).unwrap(), cents.round());
    assert_eq!(retyped::<Decimal<2>>(7).unwrap(), 7.into());
    assert_eq!(retyped::<u8>(Decimal::<0>::from(7)).unwrap(), 7);
    assert_eq!(retyped::<String>(-cents + 2).unwrap(), "-0.50");
    assert_eq!(retyped::<Timestamp>(day).unwrap(), day.into());
    assert_eq!(retyped::<Date>(day.to_string()).unwrap(), day);
    assert_eq!(retyped::<String>(Timestamp::MAX).unwrap(), Timestamp::MAX.to_string());
    assert_eq!(retyped::<Vec<u8>>(bobbin::Bytes::from(vec![255])).unwrap(), [255]);

    assert_fails(retyped::<i64>(1.0), &["column `value`", "64-bit floats", "an i64", "`f64`"]);
    assert_fails(retyped::<f32>(1.0), &["64-bit floats"]);
    assert_fails(retyped::<f64>(cents), &["`Decimal<2>`"]);
    assert_fails(retyped::<Decimal<2>>(2.5), &["64-bit floats"]);
    assert_fails(retyped::<i32>(day), &["dates"]);
    assert_fails(retyped::<Date>(1), &["integers"]);
    assert_fails(retyped::<Date>(Timestamp::MAX), &["timestamps"]);
    assert_fails(retyped::<String>(1), &["integers"]);
    assert_fails(retyped::<i32>(vec![1]), &["lists"]);
    assert_fails(retyped::<Vec<bool>>(vec![1]), &["`value[]`"]);

    assert_fails(retyped::<u64>(-1), &["row 1", "-1 is out of the range of u64"]);
    assert_fails(retyped::<f64>((1_i64 << 53) + 1), &["row 1", "this float"]);
    assert_fails(retyped::<Decimal<0>>(cents), &["row 1", "2.50", "larger scale"]);
    assert_fails(retyped::<Decimal<38>>(cents), &["row 1", "smaller scale"]);
    assert_fails(retyped::<String>(bobbin::Bytes::from(vec![255])), &["row 1", "UTF-8"]);
    assert_fails(retyped::<Vec<(u8, u8)>>(vec![vec![1, 2, 3]]), &["row 1", "too long by 1"]);
}

#[test]
fn a_null_is_never_taken_for_an_empty_value() {
    record!(Point { x: u8 });
    let null = ["row 1", "null", "`Option`"];
    assert_fails(retyped::<i32>(None::<i32>), &null);
    assert_fails(retyped::<String>(None::<String>), &null);
    assert_fails(retyped::<Vec<u8>>(None::<Vec<u8>>), &null);
    assert_fails(retyped::<(Point,)>((None::<Point>,)), &null);
    assert_fails(retyped::<(BTreeMap<u8, u8>,)>((None::<BTreeMap<u8, u8>>,)), &null);
    assert_fails(retyped::<Vec<Point>>(vec![Some(Point { x: 1 }), None]), &["`value[1]`", "null"]);
}

#[test]
fn each_file_has_its_own_names_order_and_types() {
    record!(Old {
        #[serde(rename = "User ID")]
        user_id: i16,
        unused: bool
    });
    record!(New { note: String, user_id: i64 });
    record!(Any { user_id: i64, note: Option<String> });
    let old = saved([Old { user_id: 1, unused: true }]);
    let new = saved([New { note: "new".into(), user_id: 2 }]);
    let both = || Files::new(format!("{},{}", old.file.display(), new.file.display()));
    let words =
        [old.file.to_str().unwrap(), "`note`", "`User ID`, `unused`", "allow_missing_columns"];
    assert_fails(read::<Any>(both()), &words);
    let expected = [Any { user_id: 1, note: None }, Any { user_id: 2, note: Some("new".into()) }];
    assert_eq!(read::<Any>(both().allow_missing_columns()).unwrap(), expected);

    let ctx = local();
    let lenient = both().allow_missing_columns().skip_bad_records(&ctx.accumulator());
    assert_fails(ctx.parquet::<New>(lenient).unwrap().count(), &["no `note`"]);
    record!(Other { other: Option<u8> });
    assert_fails(read::<Other>(both().allow_missing_columns()), &["`other`"]);
    assert_fails(read::<Any>(both().lossy()), &["`Files::lossy` means nothing"]);
}

#[test]
fn folders_are_fields_also_when_no_column_is_read() {
    record!(Sale { day: Date, price: Decimal<2>, shop: Option<u8> });
    record!(Day { day: Date });
    let sale = |day, shop| Sale { day, price: 3.into(), shop };
    let sales = [sale(Date::MIN, None), sale(Date::MIN, None), sale(Date::MAX, Some(1))];
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let by_day = Folder::new(&out).partition_by("day").partition_by("shop");
    local().parallelize(sales.clone(), 1).save_as_parquet(by_day).unwrap();

    let file = out.join("day=9999-12-31/shop=1/part-00000.parquet");
    assert_eq!(footer(&file).file_metadata().schema_descr().num_columns(), 1);
    assert_eq!(read::<Sale>(&out).unwrap(), sales);
    let days = read::<Day>(&out).unwrap().into_iter().map(|at| at.day).collect();
    assert_eq!(sorted(days), [Date::MIN, Date::MIN, Date::MAX]);
}

#[test]
fn a_json_value_takes_every_column() {
    record!(Row { day: Date, sizes: Vec<Option<f32>>, price: Decimal<1> });
    let saved = saved([Row { day: Date::MAX, sizes: vec![Some(0.5), None], price: 2.into() }]);
    let texts = local().parquet::<Value>(&saved.file).unwrap().map(|row| row.to_string());
    let expected = json!({"day": "9999-12-31", "sizes": [0.5, null], "price": "2.0"});
    assert_eq!(texts.collect().unwrap(), [expected.to_string()]);
    assert_fails(read::<(Date, u8)>(&saved.file), &["a tuple of 2", "3 columns"]);
}
