//! CSV as programs, people and spreadsheets save it.

use std::collections::BTreeMap;
use std::fmt::Debug;

use bobbin::{Data, Date, Decimal, Error, Files, Folder};
use proptest::collection::vec;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::text::{encoded, file, gzip};
use crate::{assert_fails, local, seeded};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    order_id: u32,
    #[serde(rename = "item", alias = "article", alias = "product")]
    what: String,
    price: Option<f64>,
}

fn sales() -> Vec<Sale> {
    let sale = |order_id, what: &str, price| Sale { order_id, what: what.into(), price };
    vec![sale(1, "007", Some(1.5)), sale(2, "thé, vert", None)]
}

const CLEAN: &str = "order_id,item,price\n1,007,1.5\n2,\"thé, vert\",\n";

fn read<T: Data>(text: impl AsRef<[u8]>, options: fn(Files) -> Files) -> Result<Vec<T>, Error> {
    let (_folder, path) = file("data.csv", text);
    local().csv(options(Files::new(path)))?.collect()
}

fn plain(files: Files) -> Files {
    files
}

fn value<T: Data>(text: &str) -> Result<T, Error> {
    Ok(read::<(u8, T)>(format!("n,v\n1,{text}\n"), plain)?.remove(0).1)
}

#[test]
fn a_spreadsheets_file_reads_like_a_clean_one() {
    for text in [
        CLEAN,
        CLEAN.trim_end(),
        &CLEAN.replace('\n', "\r\n"),
        &CLEAN.replace('\n', "\r"),
        &CLEAN.replace('\n', "\n\n,,\n  \n"),
        &format!("\n,,\n{CLEAN}"),
        " Order ID ,ITEM,Price\u{a0}\n1,007, 1.5\n 2 ,\"thé, vert\", \n",
        "price,note,note,Product,OrderId,,\n1.5,a,b,007,1,,\n,,,\"thé, vert\",2,,\n",
        "order-id,Item,item,price\n1,no,007,1.5\n2,no,\"thé, vert\",\n",
        "\"order_id\",\"article\",\"price\"\n\"1\",\"007\",\"1.5\"\n\"2\",\"thé, vert\",\"\"\n",
        "sep=;\r\norder_id;item;price\r\n1;007;1.5\r\n2;thé, vert;\r\n",
    ] {
        for form in 0..4 {
            assert_eq!(read::<Sale>(encoded(text, form), plain).unwrap(), sales(), "{text:?}");
        }
    }
    let (_folder, path) = file("data.csv.gz", gzip(CLEAN.as_bytes()));
    assert_eq!(local().csv::<Sale>(path).unwrap().collect().unwrap(), sales());
}

#[test]
fn a_row_with_quotes_is_never_filler() {
    let pairs = read::<(String, String)>("a,b\n\"\",\n,\n\n,\" \"\n", plain).unwrap();
    assert_eq!(pairs, [("".into(), "".into()), ("".into(), " ".into())]);
    assert_fails(read::<Sale>(format!("{CLEAN}\"\",,\n"), plain), &["line 4", "no value"]);
    assert_fails(read::<Sale>(format!("{CLEAN}\"\"\n"), plain), &["line 4", "1 field"]);
    assert_eq!(read::<String>("a\nx\n\n\"\"\n", plain).unwrap(), ["x", ""]);
    assert_fails(read::<u8>("a\n1\n\n\"\"\n", plain), &["line 4", "no value"]);
    assert_eq!(read::<Option<u8>>("a\n1\n\n\"\"\n", plain).unwrap(), [Some(1), None, None]);
}

#[test]
fn a_flattened_struct_is_refused() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        sale: Sale,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Wrapped(Flat);
    assert_fails(read::<Flat>(CLEAN, plain), &["Flat", "flatten", "one struct"]);
    assert_fails(read::<Wrapped>(CLEAN, plain), &["flatten"]);
}

#[test]
fn no_records_have_the_header_that_some_would() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Named {
        #[serde(alias = "aaa")]
        note: Option<String>,
        #[serde(rename(deserialize = "From"))]
        address: std::net::IpAddr,
        #[serde(alias = "cost")]
        price: Decimal<2>,
    }
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let path = folder.path().join("out");
    ctx.parallelize(Vec::<Named>::new(), 1).save_as_csv(&path).unwrap();
    let saved = std::fs::read_to_string(path.join("part-00000.csv")).unwrap();
    assert_eq!(saved, "note,address,price\n");
}

#[test]
fn what_is_ambiguous_names_its_option_and_then_reads() {
    #[track_caller]
    fn check(text: impl AsRef<[u8]>, words: &[&str], options: fn(Files) -> Files) {
        assert_fails(read::<Sale>(&text, plain), words);
        assert_eq!(read::<Sale>(&text, options).unwrap(), sales());
    }
    let semicolons = "order_id;item;price\n1;007;1.5\n2;thé, vert;\n";
    check(semicolons, &["data.csv", "line 1", "separator(';')"], |it| it.separator(';'));
    check(semicolons.replace(';', "\t"), &["separator('\\t')"], |it| it.separator('\t'));
    check(format!("Sales,,\n\n{CLEAN}"), &["line 3", "skip_lines(2)"], |it| it.skip_lines(2));
    check(format!("\"Q1\n{semicolons}"), &["skip_lines(1).separator(';')"], |it| {
        it.skip_lines(1).separator(';')
    });
    check(CLEAN.split_once('\n').unwrap().1, &["no_header"], Files::no_header);
    check(
        CLEAN.replace("1.5", "\"1,5\""),
        &["line 2, column 3 (`price`)", "`1,5`", "decimal_comma"],
        Files::decimal_comma,
    );
    check(CLEAN.replace(",\n", ",N/A\n"), &["line 3", "`N/A`", "Files::null"], |it| it.null("N/A"));
    let latin = CLEAN.chars().map(|letter| letter as u8).collect::<Vec<_>>();
    check(latin, &["line 3, column 2", "0xe9", "encoding"], |it| it.encoding("windows-1252"));
    check(&encoded(CLEAN, 2)[2..], &["utf-16le"], |it| it.encoding("utf-16le"));
}

#[test]
fn a_wrong_header_is_never_skipped_nor_read_as_nulls() {
    let ctx = local();
    for (header, words) in [
        (
            "order_id,item,prize",
            &["no column for `price`", "`order_id,item,prize`", "allow_missing_columns"][..],
        ),
        ("order_id,item,price,price", &["columns 3 (`price`) and 4 (`price`)"]),
        ("Order ID,ORDER_ID,item,price", &["both stand for the field `order_id`"]),
        ("order_id,item,product,price", &["both stand for"]),
    ] {
        let (_folder, path) = file("data.csv", format!("{header}\n1,2,3\n"));
        let files = Files::new(path).skip_bad_records(&ctx.accumulator());
        assert_fails(ctx.csv::<Sale>(files).unwrap().count(), words);
    }
    let older = read::<Sale>("order_id,item\n2,\"thé, vert\"\n", Files::allow_missing_columns);
    assert_eq!(older.unwrap(), sales()[1..]);
    assert_fails(read::<Sale>("a;b\n1;2\n", Files::allow_missing_columns), &["no column for"]);
    let (_folder, path) = file("data.csv", "item\ntea\n");
    let files = Files::new(path).allow_missing_columns().skip_bad_records(&ctx.accumulator());
    assert_fails(ctx.csv::<Sale>(files).unwrap().count(), &["no `order_id`"]);
}

#[test]
fn a_type_without_names_loses_no_first_row() {
    assert_fails(
        read::<(String, u8)>("a,1\nb,2\n", plain),
        &["`1` is more like a value", "no_header"],
    );
    assert_fails(read::<(String, String)>("Title,\na,b\nc,d\n", plain), &["skip_lines(1)"]);
    assert_fails(read::<(String, String)>("a;b\nc;d\n", plain), &["separator(';')"]);
    assert_fails(read::<Vec<String>>("a;b\nc;d\n", plain), &["separator(';')"]);
    assert_eq!(read::<Vec<u8>>("1\n\n2,3\n", Files::no_header).unwrap(), [vec![1], vec![2, 3]]);
    let map = BTreeMap::from([("a".to_owned(), 1), ("b".to_owned(), 2)]);
    assert_eq!(read::<BTreeMap<String, u8>>("a, b\n1,2\n", plain).unwrap(), [map]);
    assert_fails(read::<BTreeMap<String, u8>>("a,a\n1,2\n", plain), &["two columns are named `a`"]);
}

#[test]
fn the_header_shows_that_quotes_or_spaces_are_only_a_habit() {
    let text = |text: &str| Some(text.to_owned());
    let rows =
        |file| read::<(Option<String>, Option<String>)>(file, |it| it.min_partitions(30)).unwrap();
    assert_eq!(rows("\"a\",\"b\"\n\"x\",\"\"\n\"\",\n"), [(text("x"), None), (text(""), None)]);
    assert_eq!(rows("a,b\n\"x\",\"\"\nx, y\n"), [(text("x"), text("")), (text("x"), text(" y"))]);
    let padded = rows("a, \"b\"\nx, y\nx, \n x, \"1,\n2, 3\"\n");
    assert_eq!(padded, [(text("x"), text("y")), (text("x"), None), (text(" x"), text("1,\n2, 3"))]);
}

#[test]
fn rows_that_end_with_a_separator_read_as_the_message_says() {
    let options = |files: Files| files.separator('|').no_header();
    assert_fails(read::<(u8, u8)>("1|2|\n", options), &["a last field of `()`"]);
    assert_eq!(read::<(u8, u8, ())>("1|2|\n", options).unwrap(), [(1, 2, ())]);
}

#[test]
fn each_file_has_its_own_header() {
    let (folder, _) = file("a.csv", CLEAN);
    std::fs::write(folder.path().join("b.csv"), "price,item,order_id\n1.5,007,1\n").unwrap();
    std::fs::write(folder.path().join("c.csv"), "").unwrap();
    let all = local().csv::<Sale>(Files::new(folder.path()).min_partitions(9)).unwrap();
    assert_eq!(all.collect().unwrap(), [&sales()[..], &sales()[..1]].concat());
}

#[test]
fn nothing_is_retyped() {
    assert!(value::<bool>("TRUE").unwrap());
    assert_fails(value::<bool>("yes"), &["`yes` is not true or false"]);
    assert_fails(value::<u8>("0x10"), &["`0x10` is not a number"]);
    assert_fails(value::<u8>("256"), &["out of the range of u8"]);
    assert_fails(value::<u8>("1.0"), &["`1.0`", "f64"]);
    assert_fails(value::<u8>(""), &["no value", "Option"]);
    assert_fails(value::<f64>("\"1,234.5\""), &["Thousands"]);
    assert_fails(value::<f64>("1e999"), &["out of the range"]);
    assert_fails(value::<f64>("1e-999"), &["out of the range"]);
    assert_eq!(value::<f64>("9007199254740993").unwrap(), 9_007_199_254_740_992.0);
    assert_eq!(value::<f64>("-Infinity").unwrap(), f64::NEG_INFINITY);
    assert_eq!(value::<String>(" 5\" disk ").unwrap(), " 5\" disk ");
    assert_fails(value::<Date>("01/02/2024"), &["line 2, column 2", "01/02/2024"]);
    assert_fails(value::<Decimal<2>>("1.005"), &["1.005"]);
    assert_fails(value::<Vec<u8>>("1"), &["no list"]);
    let german =
        |text| read::<Decimal<2>>(format!("v\n{text}\n"), |it| it.separator(';').decimal_comma());
    assert_eq!(german("1,5").unwrap()[0].to_string(), "1.50");
    assert_fails(german("1.234"), &["Thousands"]);
}

#[test]
fn a_bad_record_has_its_true_line_in_any_split_or_is_counted() {
    let (ctx, good) = (local(), "1,\"two\r\nlines\",\n".repeat(20));
    for (bad, words) in [
        ("x,tea,1", &["column 1 (`order_id`): `x` is not a number", "skip_bad_records"][..]),
        ("1,tea", &["2 fields where the header has 3"]),
        ("1,tea,1,5", &["4 fields where the header has 3"]),
        ("1,\"tea\" pot,1", &["column 2 (`item`)", "after its closing quote"]),
        ("\u{feff}order_id,item,price", &["repeats the header"]),
    ] {
        let (_folder, path) = file("data.csv", format!("order_id,item,price\n{good}{bad}\n{good}"));
        for partitions in [1, 7] {
            let files = Files::new(&path).min_partitions(partitions);
            assert_fails(
                ctx.csv::<Sale>(files.clone()).unwrap().count(),
                &[words, &["data.csv: line 42"]].concat(),
            );
            let skipped = ctx.accumulator();
            let all = ctx.csv::<Sale>(files.skip_bad_records(&skipped)).unwrap();
            // Each task is tried twice.
            let all = all.map_partitions(|all| {
                let count = all.count();
                assert!(bobbin::task().attempt() > 0);
                [count]
            });
            assert_eq!((all.sum().unwrap(), skipped.value()), (40, 1));
        }
    }
}

#[test]
fn a_quote_that_swallows_records_is_never_skipped() {
    let (ctx, good) = (local(), "1,tea,\n".repeat(50));
    for (end, longest, words) in [
        ("", 1000, "never closed"),
        ("", 100, "not closed within 100 bytes"),
        ("2,\"pot\",\n", 1000, "on a later line"),
    ] {
        let (_folder, path) =
            file("data.csv", format!("order_id,item,price\n{good}1,\"tea,\n{good}{end}"));
        let files = Files::new(path)
            .min_partitions(5)
            .longest_line(longest)
            .skip_bad_records(&ctx.accumulator());
        assert_fails(ctx.csv::<Sale>(files).unwrap().count(), &["line 52, column 2", words]);
    }
}

#[test]
fn a_quoted_field_may_span_whole_splits_and_look_like_records() {
    let (like, after) = ("7,tea,1.5\n".repeat(40_000), "3,\"pot\",\n".repeat(20_000));
    let text = format!("order_id,item,price\n1,5\" disk,\n2,\"{like}\",\n{after}");
    let all = read::<Sale>(text, |files| files.min_partitions(6)).unwrap();
    assert_eq!((all.len(), &*all[0].what), (20_002, "5\" disk"));
    assert!(all[1].what == like && all[2..].iter().all(|sale| sale.what == "pot"));
}

#[test]
fn an_option_that_means_nothing_is_refused() {
    let (ctx, (folder, path)) = (local(), file("data.csv", CLEAN));
    let files = || Files::new(&path);
    assert_fails(
        ctx.text_file(files().skip_lines(1)),
        &["`Files::skip_lines` means nothing to `text_file`"],
    );
    assert_fails(ctx.binary_files(files().lossy()), &["lossy"]);
    assert_fails(ctx.json_lines::<u8>(files().separator(';')), &["separator"]);
    assert_fails(ctx.csv::<Sale>(files().separator('"')), &["can't be the separator"]);
    let out = || Folder::new(folder.path().join("out"));
    assert_fails(ctx.range(0..1, 1).save_as_csv(out().separator('§')), &["can't be the separator"]);
    assert_fails(ctx.parallelize([(1, vec![2])], 1).save_as_csv(out()), &["no list", "JSON Lines"]);
    assert!(!folder.path().join("out").exists());
}

#[track_caller]
fn round_trip<T: Data + PartialEq + Debug>(records: &[T], separator: char) {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let path = folder.path().join("out");
    ctx.parallelize(records.to_vec(), 2)
        .save_as_csv(Folder::new(&path).separator(separator))
        .unwrap();
    assert_eq!(
        ctx.csv::<T>(Files::new(path).separator(separator)).unwrap().collect().unwrap(),
        records
    );
}

type Texts = (Option<String>, Option<String>);

#[test]
fn nulls_and_empty_text_come_back_as_they_were() {
    let text = |text: &str| Some(text.to_owned());
    round_trip(&[None, text(""), text(" "), text("value"), None], ',');
    round_trip::<Texts>(&[(None, None), (text(""), None), (text("_1"), text("_2"))], ';');
    round_trip(&[(1u8, f64::MIN_POSITIVE), (2, f64::INFINITY), (3, 0.1 + 0.2)], '|');
    round_trip(&sales(), '\t');
    round_trip::<Sale>(&[], ',');
}

const FIELD: &str = "[a ,\"\r\n\\\\é\u{0a0d}]{0,4}";

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_text_comes_back(rows in vec((proptest::option::of(FIELD), proptest::option::of(FIELD)), 0..9)) {
        round_trip::<Texts>(&rows, ',');
    }

    #[test]
    fn it_reads_as_the_csv_crate_does_at_every_split_size(
        rows in vec((FIELD, "[a-z][a\" ]{0,3}", FIELD), 0..4),
        ending in "\n|\r\n|\r",
        form in 0..4u8,
    ) {
        let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
        let lines = rows.iter().map(|(a, bare, c)| format!("{},{bare},{}{ending}", quoted(a), quoted(c)));
        let text = format!("\"a{ending}\",b,c{ending}{}", lines.collect::<String>());
        let theirs = ::csv::Reader::from_reader(text.as_bytes()).into_deserialize();
        let theirs: Vec<Vec<String>> = theirs.map(Result::unwrap).collect();
        let (ctx, bytes) = (local(), encoded(&format!("\"title{ending}{text}"), form));
        let (_folder, path) = file("data.csv", &bytes);
        for partitions in [1, 2, 3, 5, 8, 13, bytes.len()] {
            let files = Files::new(&path).skip_lines(1).min_partitions(partitions);
            prop_assert_eq!(&ctx.csv::<Vec<String>>(files).unwrap().collect().unwrap(), &theirs);
        }
    }
}
