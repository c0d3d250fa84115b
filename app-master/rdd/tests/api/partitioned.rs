//! Fields that are kept in `key=value` folders.

use std::fs;

use bobbin::{Date, Files, Folder};
use serde::{Deserialize, Serialize};

use crate::{assert_fails, cramped, local, sorted};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Visit {
    day: Option<Date>,
    id: u64,
    #[serde(rename = "_city")]
    city: Option<String>,
}

fn visit(id: u64, city: Option<&str>) -> Visit {
    Visit { day: Some("2026-01-31".parse().unwrap()), id, city: city.map(String::from) }
}

#[test]
fn any_key_names_a_folder_and_comes_back() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let cities = [
        "",
        "..",
        "../../x",
        "NULL",
        "null",
        "__HIVE_DEFAULT_PARTITION__",
        "a=b%41,{c}*",
        "é \n\0",
        "007",
    ];
    let cities = cities.into_iter().map(Some).chain([None]);
    let mut visits: Vec<_> = cities.zip(0..).map(|(city, id)| visit(id, city)).collect();
    visits.insert(0, Visit { day: None, ..visit(99, None) });
    let (csv, json) = (folder.path().join("csv"), folder.path().join("json"));
    let by = |path| Folder::new(path).partition_by("day").partition_by("_city");
    ctx.parallelize(visits.clone(), 1).save_as_csv(by(&csv)).unwrap();
    ctx.parallelize(visits.clone(), 3).save_as_json_lines(by(&json).gzip()).unwrap();
    let one = csv.join("day=2026-01-31/%5Fcity=..%2F..%2Fx/part-00000.csv");
    assert_eq!(fs::read_to_string(one).unwrap(), "id\n2\n");
    assert_eq!(sorted(ctx.csv::<Visit>(&csv).unwrap().collect().unwrap()), visits);
    assert_eq!(sorted(ctx.json_lines::<Visit>(&json).unwrap().collect().unwrap()), visits);
    let one_day = ctx.csv::<Visit>(csv.join("day=2026-*")).unwrap();
    assert_eq!(sorted(one_day.collect().unwrap()), visits[1..]);
}

#[test]
fn a_files_own_column_goes_before_its_folder() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let write = |name: &str, text| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap())
            .and(fs::write(&path, text))
            .map(|()| path)
            .unwrap()
    };
    let inside = "id=7/day=1999-01-01/Day=2026-01-31/_city=NULL";
    let csv = ctx.csv::<Visit>(write(&format!("{inside}/a.csv"), "ID\n1\n")).unwrap();
    let json = ctx.json_lines(write(&format!("{inside}/a.jsonl"), "{\"ID\":2}\n{}\n")).unwrap();
    let bare = Files::new(write("day=2026-01-31/a.csv", "3,x\n")).no_header();
    let all = csv.union(&json).union(&ctx.csv(bare).unwrap()).collect().unwrap();
    assert_eq!(all, [visit(1, None), visit(2, None), visit(7, None), visit(3, Some("x"))]);
    let wrong = ctx.csv::<Visit>(write("day=monday/a.csv", "id,_city\n1,x\n")).unwrap();
    assert_fails(wrong.count(), &["the folder `day=monday`", "Date"]);
}

#[test]
fn many_keys_need_little_memory_and_keep_their_order() {
    let (ctx, folder) = (cramped(), tempfile::tempdir().unwrap());
    let path = folder.path().join("out");
    let visits = ctx.range(0..6000, 1).map(|id| visit(id, Some(&(id % 300).to_string())));
    visits.save_as_csv(Folder::new(&path).partition_by("_city")).unwrap();
    assert_eq!(fs::read_dir(&path).unwrap().count(), 300 + 1);
    let ids = ctx.csv::<Visit>(path.join("*=7")).unwrap().map(|visit| visit.id);
    assert_eq!(ids.collect().unwrap(), (7..6000).step_by(300).collect::<Vec<_>>());
}

#[test]
fn a_wrong_key_fails_before_any_work() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let by = |keys: &[&str]| {
        keys.iter().fold(Folder::new(folder.path().join("out")), |by, key| by.partition_by(key))
    };
    let visits = ctx.range(0..1, 1).map(|_| -> Visit { panic!("it ran") });
    assert_fails(visits.save_as_csv(by(&["date"])), &["no field `date`", "`day`, `id`, `_city`"]);
    assert_fails(visits.save_as_csv(by(&["day", "day"])), &["twice"]);
    assert_fails(visits.save_as_csv(by(&["day", "id", "_city"])), &["every field"]);
    assert_fails(
        ctx.range(0..1, 1).save_as_json_lines(by(&["day"])),
        &["map the records to a struct"],
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn an_empty_row_in_a_keys_folder_is_a_record_or_a_bad_one() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Keyed<V> {
        key: String,
        value: V,
    }
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let path = folder.path().join("key=x/a.csv");
    fs::create_dir(path.parent().unwrap()).unwrap();
    // Among several columns an empty line is no row.
    for text in ["value\n\n7\n", "value,other\n,\n\n7,\n"] {
        fs::write(&path, text).unwrap();
        let texts = ctx.csv::<Keyed<String>>(&path).unwrap().map(|it| it.key + &it.value);
        assert_eq!(texts.collect().unwrap(), ["x", "x7"]);
        let options = ctx.csv::<Keyed<Option<u8>>>(&path).unwrap().map(|it| it.value);
        assert_eq!(options.collect().unwrap(), [None, Some(7)]);
        assert_fails(ctx.csv::<Keyed<u8>>(&path).unwrap().count(), &["line 2", "no value"]);
        let skipped = ctx.accumulator();
        let numbers = ctx.csv::<Keyed<u8>>(Files::new(&path).skip_bad_records(&skipped)).unwrap();
        assert_eq!((numbers.count().unwrap(), skipped.value()), (1, 1));
    }
}
