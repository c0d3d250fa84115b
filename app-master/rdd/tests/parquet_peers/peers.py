"""The other side of the Parquet tests: `peers.py COMMAND FOLDER`.

write        DuckDB and pyarrow write the sample rows into FOLDER. Two of the files are kept here
read         they read what Bobbin saved in FOLDER, and compare values and types
spark-write  Spark writes the sample rows. ./spark has the parts from pyspark 4.3.0, renamed
spark-read   Spark reads what Bobbin saved
"""

import os
import sys
from datetime import date, datetime, time, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

UTC = timezone.utc
# Each column's name, and its type in DuckDB and in Spark.
COLUMNS = [
    ("id", "BIGINT", "bigint"),
    ("small", "SMALLINT", "smallint"),
    ("ok", "BOOLEAN", "boolean"),
    ("ratio", "DOUBLE", "double"),
    ("name", "VARCHAR", "string"),
    ("raw", "BLOB", "binary"),
    ("born", "DATE", "date"),
    ("seen", "TIMESTAMP WITH TIME ZONE", "timestamp"),
    ("tip", "DECIMAL(4,1)", "decimal(4,1)"),
    ("price", "DECIMAL(15,2)", "decimal(15,2)"),
    ("total", "DECIMAL(38,6)", "decimal(38,6)"),
    ("scores", "INTEGER[]", "array<int>"),
    ("home", "STRUCT(street VARCHAR, since DATE)", "struct<street:string,since:date>"),
    ("stock", "MAP(VARCHAR, BIGINT)", "map<string,bigint>"),
    ("city", "VARCHAR", "string"),
]
NAMES = [name for name, _, _ in COLUMNS]
# The same as `samples` in ../api/parquet/peers.rs.
ROWS = [
    (
        1, -32768, True, 0.1, "Åse", b"\x00\xff", date(1969, 12, 31),
        datetime(1969, 12, 31, 23, 59, 59, 999999, UTC), Decimal("-999.9"), Decimal("19.99"),
        Decimal("-99999999999999999999999999999999.999999"), [1, None, 3],
        {"street": "Main", "since": date(2024, 2, 29)}, {"nuts": 4}, "Oslo",
    ),
    (
        2, 7, False, -1e300, "", b"", date(9999, 12, 31),
        datetime(9999, 12, 30, 1, 2, 3, 4, UTC), Decimal("0.0"), Decimal("-0.01"),
        Decimal("0.000001"), [], {"street": None, "since": None}, {"bolts": None}, "a/b c",
    ),
    (3, *[None] * 14),
]  # fmt: skip
RECORDS = [dict(zip(NAMES, row)) for row in ROWS]


def widened(kind):
    """Bobbin saves every decimal with 38 digits."""
    return kind.replace("(4,", "(38,").replace("(15,", "(38,")


def arrow_schema():
    import pyarrow as pa

    kinds = [
        pa.int64(), pa.int16(), pa.bool_(), pa.float64(), pa.string(), pa.binary(), pa.date32(),
        pa.timestamp("us", "UTC"), pa.decimal128(4, 1), pa.decimal128(15, 2), pa.decimal128(38, 6),
        pa.list_(pa.int32()), pa.struct([("street", pa.string()), ("since", pa.date32())]),
        pa.map_(pa.string(), pa.int64()), pa.string(),
    ]  # fmt: skip
    return pa.schema(zip(NAMES, kinds))


def write(folder):
    import duckdb
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pylist(RECORDS, arrow_schema())
    (folder / "same").mkdir()
    same = lambda name: str(folder / "same" / name)
    db = duckdb.connect()
    db.register("samples", table)
    for name, options in {
        "snappy": "compression snappy",
        "zstd": "compression zstd",
        "v2": "parquet_version v2, compression lz4",
        "by-city": "partition_by (city)",
    }.items():
        db.sql(f"copy samples to '{same('duckdb-' + name)}' (format parquet, {options})")
    for name, options in {
        "snappy": {},
        "zstd": {"compression": "zstd", "row_group_size": 1, "write_page_checksum": True},
        "gzip": {"compression": "gzip", "data_page_version": "2.0", "use_dictionary": False},
        "old": {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False},
        "integers": {"store_decimal_as_integer": True, "compression": "none"},
    }.items():
        pq.write_table(table, same("pyarrow-" + name), **options)
    pq.write_to_dataset(table, same("pyarrow-by-city"), partition_cols=["city"])
    for name, kind in {
        "name": pa.string_view(),
        "raw": pa.large_binary(),
        "seen": pa.timestamp("us", "Asia/Tokyo"),
        "total": pa.decimal256(60, 8),
        "scores": pa.large_list(pa.int32()),
        "city": pa.dictionary(pa.int32(), pa.string()),
    }.items():
        table = table.set_column(NAMES.index(name), name, table[name].cast(kind))
    pq.write_table(table, same("pyarrow-arrays"))

    odd = f"""select '{UUID(int=0xABC)}'::uuid as key, '{time(1, 2, 3, 500000)}'::time as clock,
        '2026-01-31 01:02:03.000000004'::timestamp_ns as fine, 'b'::enum('a', 'b') as choice,
        '2026-01-31 01:02:03.5'::timestamp_ms as coarse, 18446744073709551615::ubigint as large,
        [1.5, 2]::float[2] as pair, interval 1 day as span"""
    db.sql(f"copy ({odd}) to '{folder / 'odd.parquet'}'")
    pq.write_table(table, folder / "brotli.parquet", compression="brotli")


def saved(folder):
    found = sorted(folder.iterdir())
    assert found, f"nothing is saved in {folder}"
    return found


def read(folder):
    import duckdb
    import pyarrow.parquet as pq

    db = duckdb.connect()
    for one in saved(folder):
        rows = db.sql(f"select * from read_parquet('{one}/**/*.parquet') order by id")
        kinds = list(zip(rows.columns, map(str, rows.types)))
        assert kinds == [(name, widened(kind)) for name, kind, _ in COLUMNS], (one, kinds)
        expected = [] if one.name == "empty" else RECORDS
        tables = [rows.to_arrow_table()]
        # pyarrow can't unify the dictionaries of folders if one stands for null.
        if one.name != "by-city":
            tables.append(pq.read_table(one).sort_by("id"))
        for table in tables:
            records = table.to_pylist(maps_as_pydicts="strict")
            assert records == expected, (one, records)
        codecs = db.sql(f"select distinct compression from parquet_metadata('{one}/**/*.parquet')")
        if one.name in ("snappy", "zstd", "gzip"):
            assert codecs.fetchall() == [(one.name.upper(),)], one


def spark_session():
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", TZ="UTC", PYSPARK_PYTHON=sys.executable)
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    return builder.config("spark.sql.session.timeZone", "UTC").getOrCreate()


def spark_write(folder):
    spark = spark_session()
    frame = spark.createDataFrame(ROWS, ", ".join(f"{name} {kind}" for name, _, kind in COLUMNS))
    frame.write.parquet(str(folder / "snappy-int96"))
    frame.write.partitionBy("city").parquet(str(folder / "by-city"))
    spark.conf.set("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
    frame.write.parquet(str(folder / "zstd-micros"), compression="zstd")
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
    frame.write.parquet(str(folder / "legacy"))


def spark_read(folder):
    spark = spark_session()
    for one in saved(folder):
        frame = spark.read.parquet(str(one)).orderBy("id")
        assert frame.dtypes == [(name, widened(kind)) for name, _, kind in COLUMNS], frame.dtypes
        records = [row.asDict(recursive=True) for row in frame.collect()]
        for record in records:
            record["seen"] = record["seen"] and record["seen"].astimezone(UTC)
        assert records == ([] if one.name == "empty" else RECORDS), (one, records)
        print("Spark reads", one.name)


if __name__ == "__main__":
    commands = {"write": write, "read": read, "spark-write": spark_write, "spark-read": spark_read}
    commands[sys.argv[1]](Path(sys.argv[2]))
