//! Each line of `spark/answers.tsv`, ported, gives what Spark gave.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use bobbin::Order::{Ascending, Descending};
use bobbin::{Context, Data, Files, Partitioner, Rdd, Result};

use crate::{local, sorted};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/api/spark");

fn answers() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("spark/answers.tsv").lines().map(|line| line.split_once('\t').unwrap())
}

#[track_caller]
fn check(scala: &str, ported: fn(&Sc) -> Result<String>) {
    let (_, expected) = answers().find(|(line, _)| *line == scala).unwrap();
    match ported(&Sc(local())) {
        Ok(answer) => assert_eq!(answer, expected),
        Err(error) => assert_eq!("error", expected, "{error}"),
    }
}

/// The fixtures that the expressions use.
struct Sc(Context);

impl Sc {
    fn to(&self, numbers: RangeInclusive<i32>, partitions: usize) -> Rdd<i32> {
        self.0.parallelize(numbers, partitions)
    }

    fn seq<T: Data>(&self, records: &[T], partitions: usize) -> Rdd<T> {
        self.0.parallelize(records.to_vec(), partitions)
    }

    fn texts(&self, texts: &[&str], partitions: usize) -> Rdd<String> {
        self.0.parallelize(texts.iter().map(ToString::to_string), partitions)
    }

    fn left(&self) -> Rdd<(i32, i32)> {
        self.seq(&[(1, 10), (1, 11), (2, 20), (3, 30)], 2)
    }

    fn right(&self) -> Rdd<(i32, i32)> {
        self.seq(&[(1, 5), (1, 6), (3, 7), (4, 8)], 3)
    }

    fn left_by(&self, partitions: usize) -> Rdd<(i32, i32)> {
        self.left().partition_by(Partitioner::hash(partitions))
    }

    fn right_by(&self, partitions: usize) -> Rdd<(i32, i32)> {
        self.right().partition_by(Partitioner::hash(partitions))
    }

    fn stages<T: Data>(&self, rdd: Rdd<T>) -> Result<usize> {
        rdd.count()?;
        Ok(self.0.last_job().unwrap().stages)
    }

    fn lines(&self, path: &str) -> Result<Vec<String>> {
        let parts: Vec<_> = if path.contains('{') { vec![path] } else { path.split(',').collect() };
        let whole: Vec<_> = parts.iter().map(|part| format!("{FOLDER}/text/{part}")).collect();
        Ok(self.0.text_file(Files::new(whole.join(",")).min_partitions(3))?.collect()?)
    }
}

macro_rules! ported {
    ($sc:ident; $($name:ident: $scala:literal => $rust:expr;)*) => {
        $(
            #[test]
            fn $name() {
                check($scala, |$sc| Ok(format!("{:?}", $rust)));
            }
        )*

        #[test]
        fn every_line_is_ported() {
            let lines: BTreeSet<_> = answers().map(|(line, _)| line).collect();
            assert_eq!(lines, [$($scala),*].into());
        }
    };
}

ported! { sc;
    parallelize_cuts_even_runs: "sc.parallelize(1 to 10, 4).glom.collect"
        => sc.to(1..=10, 4).glom().collect()?;
    parallelize_leaves_partitions_empty: "sc.parallelize(1 to 2, 5).glom.collect"
        => sc.to(1..=2, 5).glom().collect()?;
    range_counts_down: "sc.range(10, -5, -4, 3).glom.collect"
        => sc.0.range_step(10, -5, -4, 3).glom().collect()?;
    empty_has_no_partitions: "sc.emptyRDD[Int].getNumPartitions"
        => sc.0.empty::<i32>().num_partitions();
    empty_counts_nothing: "sc.emptyRDD[Int].count"
        => sc.0.empty::<i32>().count()?;
    reduce_of_nothing: "sc.parallelize(Seq[Int](), 3).reduce(_ + _)"
        => sc.seq::<i32>(&[], 3).reduce(|a, b| a + b)?;
    reduce_passes_empty_partitions: "sc.parallelize(Seq(7), 4).reduce(_ + _)"
        => sc.seq(&[7], 4).reduce(|a, b| a + b)?;
    fold_uses_zero_everywhere: "sc.parallelize(1 to 3, 2).fold(1)(_ + _)"
        => sc.to(1..=3, 2).fold(1, |a, b| a + b)?;
    aggregate_uses_zero_everywhere: "sc.parallelize(1 to 3, 5).aggregate(10)(_ + _, _ + _)"
        => sc.to(1..=3, 5).aggregate(10, |a, b| a + b, |a, b| a + b)?;
    tree_reduce: "sc.parallelize(1 to 100, 7).treeReduce(_ + _)"
        => sc.to(1..=100, 7).tree_reduce(|a, b| a + b, 2)?;
    take_reads_on: "sc.parallelize(1 to 100, 10).filter(_ > 85).take(7)"
        => sc.to(1..=100, 10).filter(|n| *n > 85).take(7)?;
    take_none: "sc.parallelize(1 to 5, 2).take(0)"
        => sc.to(1..=5, 2).take(0)?;
    take_ordered: "sc.parallelize(Seq(5, 1, 4, 1, 3), 3).takeOrdered(3)"
        => sc.seq(&[5, 1, 4, 1, 3], 3).take_ordered(3)?;
    top: "sc.parallelize(Seq(5, 1, 4, 1, 3), 3).top(9)"
        => sc.seq(&[5, 1, 4, 1, 3], 3).top(9)?;
    take_sample_of_more_than_all: "sc.parallelize(1 to 5, 2).takeSample(false, 9, 1).sorted"
        => sorted(sc.to(1..=5, 2).take_sample(false, 9, 1)?);
    zip_with_index: "sc.parallelize(1 to 7, 3).zipWithIndex.collect"
        => sc.to(1..=7, 3).zip_with_index().collect()?;
    zip_with_unique_id: "sc.parallelize(1 to 7, 3).zipWithUniqueId.collect"
        => sc.to(1..=7, 3).zip_with_unique_id().collect()?;
    zip_of_unequal_partition_counts: "sc.parallelize(1 to 4, 2).zip(sc.parallelize(1 to 4, 3)).collect"
        => sc.to(1..=4, 2).zip(&sc.to(1..=4, 3)).collect()?;
    zip_of_unequal_lengths: "sc.parallelize(1 to 4, 2).zip(sc.parallelize(1 to 5, 2)).collect"
        => sc.to(1..=4, 2).zip(&sc.to(1..=5, 2)).collect()?;
    cartesian: "sc.parallelize(1 to 4, 2).cartesian(sc.parallelize(7 to 8, 2)).glom.collect"
        => sc.to(1..=4, 2).cartesian(&sc.to(7..=8, 2)).glom().collect()?;
    coalesce: "sc.parallelize(1 to 10, 5).coalesce(2).glom.collect"
        => sc.to(1..=10, 5).coalesce(2).glom().collect()?;
    coalesce_adds_no_partition: "sc.parallelize(1 to 10, 2).coalesce(5).getNumPartitions"
        => sc.to(1..=10, 2).coalesce(5).num_partitions();
    repartition_widely: "sc.parallelize(1 to 10, 1000).repartition(2001).collect.sorted"
        => sorted(sc.to(1..=10, 1000).repartition(2001).collect()?);
    intersection: "sc.parallelize(Seq(1, 1, 2, 3), 2).intersection(sc.parallelize(Seq(1, 1, 3, 4), 2)).collect.sorted"
        => sorted(sc.seq(&[1, 1, 2, 3], 2).intersection(&sc.seq(&[1, 1, 3, 4], 2)).collect()?);
    subtract: "sc.parallelize(Seq(1, 1, 2, 2, 3), 2).subtract(sc.parallelize(Seq(2), 2)).collect.sorted"
        => sorted(sc.seq(&[1, 1, 2, 2, 3], 2).subtract(&sc.seq(&[2], 2)).collect()?);
    union: "sc.parallelize(Seq(1, 1, 2), 2).union(sc.parallelize(Seq(2, 3), 1)).glom.collect"
        => sc.seq(&[1, 1, 2], 2).union(&sc.seq(&[2, 3], 1)).glom().collect()?;
    join: "left.join(right).collect.sorted"
        => sorted(sc.left().join(&sc.right()).collect()?);
    left_outer_join: "left.leftOuterJoin(right).collect.sorted"
        => sorted(sc.left().left_outer_join(&sc.right()).collect()?);
    right_outer_join: "left.rightOuterJoin(right).collect.sorted"
        => sorted(sc.left().right_outer_join(&sc.right()).collect()?);
    full_outer_join: "left.fullOuterJoin(right).collect.sorted"
        => sorted(sc.left().full_outer_join(&sc.right()).collect()?);
    cogroup: "left.cogroup(right).mapValues(g => (g._1.toSeq.sorted, g._2.toSeq.sorted)).collect.sortBy(_._1)"
        => sorted(sc.left().cogroup(&sc.right()).map_values(|g| (sorted(g.0), sorted(g.1))).collect()?);
    subtract_by_key: "left.subtractByKey(right).collect.sorted"
        => sorted(sc.left().subtract_by_key(&sc.right()).collect()?);
    fold_by_key: "left.foldByKey(100)(_ + _).collect.sorted"
        => sorted(sc.left().fold_by_key(100, |a, b| a + b).collect()?);
    count_by_key: "left.countByKey.toSeq.sorted"
        => sorted(Vec::from_iter(sc.left().count_by_key()?));
    lookup: "left.partitionBy(hash(4)).lookup(1).sorted"
        => sorted(sc.left_by(4).lookup(&1)?);
    sort_descending: "left.sortByKey(false, 2).keys.collect"
        => sc.left().shuffle_into(2).sort_by_key(Descending).keys().collect()?;
    sort_of_equal_keys: "sc.parallelize(Seq.fill(50)((1, 1)), 4).sortByKey(true, 8).count"
        => sc.seq(&[(1, 1); 50], 4).shuffle_into(8).sort_by_key(Ascending).count()?;
    sort_of_strings: r#"sc.parallelize(Seq("b", "é", "B", "", "aa", "a"), 3).sortBy(identity).collect"#
        => sc.texts(&["b", "é", "B", "", "aa", "a"], 3).sort_by(String::clone, Ascending).collect()?;
    union_keeps_a_shared_partitioner: "left.partitionBy(hash(4)).union(right.partitionBy(hash(4))).getNumPartitions"
        => sc.left_by(4).union(&sc.right_by(4)).num_partitions();
    union_drops_a_lone_partitioner: "left.partitionBy(hash(4)).union(right).getNumPartitions"
        => sc.left_by(4).union(&sc.right()).num_partitions();
    join_keeps_a_partitioner: "left.partitionBy(hash(4)).join(right).getNumPartitions"
        => sc.left_by(4).join(&sc.right()).num_partitions();
    join_drops_a_tiny_partitioner: "left.partitionBy(hash(1)).join(sc.range(0, 1000, 1, 1000).map(i => (i.toInt, 0))).getNumPartitions"
        => sc.left_by(1).join(&sc.0.range(0..1000, 1000).map(|i| (i as i32, 0))).num_partitions();
    keeping_keys_spares_a_shuffle: "stages(left.partitionBy(hash(4)).mapValues(_ + 1).filter(_._2 > 0).reduceByKey(_ + _))"
        => sc.stages(sc.left_by(4).map_values(|v| v + 1).filter(|p| p.1 > 0).reduce_by_key(|a, b| a + b))?;
    map_costs_a_shuffle: "stages(left.partitionBy(hash(4)).map(identity).reduceByKey(_ + _))"
        => sc.stages(sc.left_by(4).map(|pair| pair).reduce_by_key(|a, b| a + b))?;
    equal_partitioners_join_in_place: "stages(left.partitionBy(hash(4)).join(right.partitionBy(hash(4))))"
        => sc.stages(sc.left_by(4).join(&sc.right_by(4)))?;
    unequal_partitioners_move_one_side: "stages(left.partitionBy(hash(4)).join(right.partitionBy(hash(3))))"
        => sc.stages(sc.left_by(4).join(&sc.right_by(3)))?;
    a_self_join_shuffles_once: "{ val sums = left.reduceByKey(_ + _); stages(sums.join(sums)) }"
        => { let sums = sc.left().reduce_by_key(|a, b| a + b); sc.stages(sums.join(&sums))? };
    stats: "{ val s = sc.parallelize(Seq(1.0, 2.0, 3.0, 4.0), 3).stats; (s.count, s.mean, s.variance, s.min, s.max) }"
        => sc.seq(&[1.0, 2.0, 3.0, 4.0], 3).stats().map(|s| (s.count(), s.mean(), s.variance(), s.min(), s.max()))?;
    histogram: "sc.parallelize(Seq(0.0, 1.0, 2.5, 5.0, 7.5, 10.0), 2).histogram(4)"
        => sc.seq(&[0.0, 1.0, 2.5, 5.0, 7.5, 10.0], 2).histogram(4)?;
    pipe: r#"sc.parallelize(Seq("x y", "z"), 2).pipe(Seq("tr", "a-z", "A-Z")).collect"#
        => sc.texts(&["x y", "z"], 2).pipe(["tr", "a-z", "A-Z"]).collect()?;
    pipe_that_fails: r#"sc.parallelize(Seq("x"), 1).pipe(Seq("false")).collect"#
        => sc.texts(&["x"], 1).pipe(["false"]).collect()?;
    text_lf: r#"sc.textFile("lf.txt", 3).collect"#
        => sc.lines("lf.txt")?;
    text_crlf: r#"sc.textFile("crlf.txt", 3).collect"#
        => sc.lines("crlf.txt")?;
    text_cr: r#"sc.textFile("cr.txt", 3).collect"#
        => sc.lines("cr.txt")?;
    text_no_final_newline: r#"sc.textFile("no-final-newline.txt", 3).collect"#
        => sc.lines("no-final-newline.txt")?;
    text_bom: r#"sc.textFile("bom.txt", 3).collect"#
        => sc.lines("bom.txt")?;
    text_only_bom: r#"sc.textFile("only-bom.txt", 3).collect"#
        => sc.lines("only-bom.txt")?;
    text_empty: r#"sc.textFile("empty.txt", 3).collect"#
        => sc.lines("empty.txt")?;
    text_scripts: r#"sc.textFile("scripts.txt", 3).collect"#
        => sc.lines("scripts.txt")?;
    text_two_gzip_members: r#"sc.textFile("two-members.txt.gz", 3).collect"#
        => sc.lines("two-members.txt.gz")?;
    text_name_with_spaces: r#"sc.textFile("name with spaces.txt", 3).collect"#
        => sc.lines("name with spaces.txt")?;
    text_folder: r#"sc.textFile("folder", 3).collect.sorted"#
        => sorted(sc.lines("folder")?);
    text_class: r#"sc.textFile("folder/part-0000[02]", 3).collect.sorted"#
        => sorted(sc.lines("folder/part-0000[02]")?);
    text_braces: r#"sc.textFile("{lf,crlf}.txt", 3).collect.sorted"#
        => sorted(sc.lines("{lf,crlf}.txt")?);
    text_commas: r#"sc.textFile("lf.txt,cr.txt", 3).collect.sorted"#
        => sorted(sc.lines("lf.txt,cr.txt")?);
    text_missing: r#"sc.textFile("missing.txt", 3).collect"#
        => sc.lines("missing.txt")?;
    text_no_match: r#"sc.textFile("nothing-*", 3).collect"#
        => sc.lines("nothing-*")?;
}
