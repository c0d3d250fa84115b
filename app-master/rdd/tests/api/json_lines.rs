//! JSON Lines as programs and people save it.

use std::collections::BTreeMap;

use bobbin::{Bytes, Data, Date, Decimal, Error, Files};
use serde::{Deserialize, Serialize};

use crate::text::{encoded, file};
use crate::{assert_fails, local};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: Option<u64>,
    items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    unit_price: Option<Decimal<2>>,
}

const CLEAN: &str =
    "{\"id\":1,\"items\":[{\"unit_price\":12345678901234567890.12}]}\n{\"items\":[]}\n";

fn read<T: Data>(text: impl AsRef<[u8]>) -> Result<Vec<T>, Error> {
    let (_folder, path) = file("data.jsonl", text);
    local().json_lines(Files::new(path).min_partitions(5))?.collect()
}

#[test]
fn a_file_from_windows_or_with_other_keys_reads_like_a_clean_one() {
    let item = Item { unit_price: Some("12345678901234567890.12".parse().unwrap()) };
    let orders = [Order { id: Some(1), items: vec![item] }, Order { id: None, items: vec![] }];
    for text in [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', " \r\n\r\n\t"),
        CLEAN.replace('\n', "\n\u{feff}"),
        CLEAN.replace("id", "ID").replace("unit_price", "unitPrice"),
        CLEAN.replace("\"id\":1", "\"ID\":5, \"\\u0069d\" : 1"),
        CLEAN.replace("{\"items", "{\"_id\":{\"a\":[1e999]},\"items"),
        CLEAN.replace(":123", ":\"123").replace(".12", ".12\""),
    ] {
        for form in 0..4 {
            assert_eq!(read::<Order>(encoded(&text, form)).unwrap(), orders, "{text:?}");
        }
    }
}

#[test]
fn a_bad_record_has_its_line_and_field_or_is_counted() {
    let (ctx, good) = (local(), CLEAN.repeat(10));
    for (bad, words) in [
        (r#"{"items":[{},{"unit_price":true}]}"#, &["`items[1].unit_price`", "`true`"][..]),
        (r#"{"id":"7","items":[]}"#, &["`id`", "in quotes"]),
        (r#"{"id":1.5,"items":[]}"#, &["`1.5`"]),
        (r#"{"id":18446744073709551616,"items":[]}"#, &["out of the range of u64"]),
        (r#"{"id":1,"id":2,"items":[]}"#, &["duplicate"]),
        (r#"{"id":NaN}"#, &["column 7", "no such number"]),
        (r#"{"id":1}"#, &["no `items`", "Option"]),
        (r#"{"id":1,"#, &["on one line"]),
        (r#"{"items":[]}{"items":[]}"#, &["column 13", "trailing"]),
        ("[1,[]]", &["not an object"]),
    ] {
        let (_folder, path) = file("data.jsonl", format!("{good}{bad}\n{good}"));
        let (files, skipped) = (Files::new(path).min_partitions(5), ctx.accumulator());
        assert_fails(
            ctx.json_lines::<Order>(files.clone()).unwrap().count(),
            &[words, &["data.jsonl: line 21: "]].concat(),
        );
        let all = ctx.json_lines::<Order>(files.skip_bad_records(&skipped)).unwrap();
        assert_eq!((all.count().unwrap(), skipped.value()), (40, 1));
    }
}

#[test]
fn a_json_document_is_named_as_such_and_never_skipped() {
    let ctx = local();
    for (text, cause) in [
        ("[{\"items\":[]},{\"items\":[]}]", "one JSON array"),
        ("\n[\n{\"items\":[]},\n{\"items\":[]}\n]\n", "one JSON array"),
        ("{\n  \"items\": []\n}\n", "spread over lines"),
    ] {
        let (_folder, path) = file("data.json", text);
        let files = Files::new(path).skip_bad_records(&ctx.accumulator());
        assert_fails(ctx.json_lines::<Order>(files).unwrap().count(), &[cause, "jq -c"]);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf,
    Wide(i128, f32),
    Blob { bytes: Bytes, by_day: BTreeMap<Date, Decimal<3>>, by_number: BTreeMap<i8, char> },
    Node(Vec<Tree>),
    Floats(Vec<Option<f64>>),
}

#[test]
fn every_kind_of_value_comes_back_exactly() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 5e-324];
    let any = (1..2000u64).map(|n| f64::from_bits(n.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    let by_day = [("2026-01-31".parse().unwrap(), "-0.001".parse().unwrap())].into();
    let trees = vec![
        Tree::Blob { bytes: vec![0, 255].into(), by_day, by_number: [(-1, '\n')].into() },
        Tree::Node(vec![Tree::Leaf, Tree::Wide(i128::MIN, 0.1)]),
        Tree::Floats(odd.into_iter().chain(any).map(Some).chain([None]).collect()),
    ];
    let path = folder.path().join("out");
    ctx.parallelize(trees.clone(), 1).save_as_json_lines(&path).unwrap();
    let saved = std::fs::read_to_string(path.join("part-00000.jsonl")).unwrap();
    assert!(saved.contains(r#"{"2026-01-31":-0.001}"#) && saved.contains(r#"["NaN","Infinity","#));
    // As text, since NaN equals nothing.
    let back = ctx.json_lines::<Tree>(path).unwrap().collect().unwrap();
    assert_eq!(format!("{back:?}"), format!("{trees:?}"));
}

#[test]
fn deep_nesting_is_an_error_and_no_overflow() {
    let deep = format!("{}{}", r#"{"Node":["#.repeat(500), "]}".repeat(500));
    assert_fails(read::<Tree>(deep), &["nested more than 128 deep"]);
}

#[test]
fn a_file_with_none_of_the_types_keys_is_refused_and_a_sparse_one_is_not() {
    let others = "\n{}\n".to_owned() + &"{\"cost\":1}\n".repeat(30);
    assert_fails(read::<Item>(&others), &["`unit_price`", "{\"cost\":1}", "allow_missing_columns"]);
    let (_folder, path) = file("data.jsonl", &others);
    let allowed = local().json_lines::<Item>(Files::new(path).allow_missing_columns()).unwrap();
    assert_eq!(allowed.count().unwrap(), 31);

    let sparse = read::<Item>(others + "{\"Unit Price\":2}\n").unwrap();
    assert_eq!((sparse.len(), sparse[31].unit_price), (32, Some("2".parse().unwrap())));
    assert_eq!(read::<Item>("{}\n{}\n").unwrap(), vec![Item { unit_price: None }; 2]);
}
