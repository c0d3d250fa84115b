"""Other programs' side of ../text_peers.rs, whose `rows()` are these.

    peers.py write FOLDER   DuckDB and pyarrow save the rows
    peers.py check FOLDER   DuckDB and pyarrow read what Bobbin saved
    peers.py spark FOLDER   Spark saves the rows. `spark/` is this, from pyspark 4.3.0, with shorter
                            file names and no checksum files
    peers.py spark-check FOLDER   Spark reads what Bobbin saved. No test runs this, as it needs Java
"""

import sys
from datetime import date, datetime, timezone
from decimal import Decimal

NAMES = ["id", "text", "price", "at", "ratio", "ok", "day", "city"]
AT = datetime(2026, 1, 31, 23, 59, 58, 123000, timezone.utc)
ROWS = [
    (1, 'a "b",\nc\\d', Decimal("1234567890123456.78"), AT, 0.1, True, date(2026, 1, 31), "São Paulo"),
    (2, "", Decimal("-0.05"), AT, 1e-300, False, date(2026, 1, 31), "a/b=c%:+"),
    (3, None, None, None, None, None, None, None),
    (4, "007", Decimal("0.00"), AT, -2.5e21, True, date(1969, 12, 31), "São Paulo"),
]
TAGS = [["x", "y"], [], None, [None]]
TYPES = ["BIGINT", "VARCHAR", "DECIMAL(18,2)", "TIMESTAMPTZ", "DOUBLE", "BOOLEAN", "DATE", "VARCHAR"]


def table():
    import pyarrow as pa

    types = [pa.int64(), pa.string(), pa.decimal128(18, 2), pa.timestamp("us", "UTC")]
    types += [pa.float64(), pa.bool_(), pa.date32(), pa.string()]
    return pa.table([pa.array(*column) for column in zip(zip(*ROWS), types)], NAMES)


def write(folder):
    import duckdb
    import pyarrow.csv
    import pyarrow.dataset

    flat = table()
    nested = flat.append_column("tags", [TAGS])
    duckdb.sql(f"COPY flat TO '{folder}/duckdb.csv'")
    duckdb.sql(f"COPY flat TO '{folder}/duckdb.csv.zst'")
    duckdb.sql(f"COPY flat TO '{folder}/duckdb' (FORMAT csv, PARTITION_BY (day, city))")
    duckdb.sql(f"COPY nested TO '{folder}/duckdb.jsonl' (FORMAT json)")
    pyarrow.csv.write_csv(flat, f"{folder}/pyarrow.csv")
    by = {"partitioning": ["day", "city"], "partitioning_flavor": "hive"}
    pyarrow.dataset.write_dataset(flat, f"{folder}/pyarrow", format="csv", **by)


def same(rows, wanted=ROWS):
    rows = sorted(tuple(row.values()) for row in rows)
    assert rows == wanted, rows


def check(folder):
    import duckdb
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.dataset

    def read(source, more=""):
        columns = ", ".join(f'"{name}"' for name in NAMES)
        return duckdb.sql(f"SELECT {columns}{more} FROM {source}").to_arrow_table().to_pylist()

    every = dict(zip(NAMES, TYPES))
    own, keys = dict(list(every.items())[:-2]), dict(list(every.items())[-2:])
    # Without this, DuckDB takes "" for null.
    strict = "allow_quoted_nulls = false"
    for name in ["csv/*.csv", "gzip/*.csv.gz"]:
        same(read(f"read_csv('{folder}/{name}', types = {every}, {strict})"))
    same(read(f"read_csv('{folder}/by/*/*/*.csv', types = {own}, hive_types = {keys}, {strict})"))
    columns = every | {"tags": "VARCHAR[]"}
    tagged = read(f"read_json('{folder}/jsonl/*.jsonl.zst', columns = {columns})", ", tags")
    same(tagged, [(*row, tags) for row, tags in zip(ROWS, TAGS)])

    schema = table().schema
    nulls = {"strings_can_be_null": True, "quoted_strings_can_be_null": False}
    format = pyarrow.dataset.CsvFileFormat(
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(column_types=schema, **nulls),
    )
    by = pyarrow.dataset.partitioning(pa.schema(list(schema)[-2:]), flavor="hive")
    same(pyarrow.dataset.dataset(f"{folder}/by", format=format, partitioning=by).to_table(NAMES).to_pylist())


SCHEMA = """id long, text string, price decimal(18,2), at timestamp, ratio double, ok boolean,
    day date, city string"""


def session():
    from pyspark.sql import SparkSession

    settings = {"spark.sql.session.timeZone": "UTC", "spark.driver.host": "127.0.0.1"}
    settings |= {"spark.ui.enabled": "false"}
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def spark(folder):
    rows = [(*row, tags) for row, tags in zip(ROWS, TAGS)]
    rows = session().createDataFrame(rows, SCHEMA + ", tags array<string>")
    rows.drop("tags").write.csv(f"{folder}/csv", header=True)
    rows.write.json(f"{folder}/json", compression="gzip")
    rows.drop("tags").write.partitionBy("day", "city").json(f"{folder}/by")


def spark_check(folder):
    def rows(frame):
        rows = [row.asDict() for row in frame.collect()]
        return [row | {"at": row["at"] and row["at"].astimezone(timezone.utc)} for row in rows]

    # Spark reads "" as null unless null has another spelling.
    wanted = [(id, text or None, *rest) for id, text, *rest in ROWS]
    reader = session().read.schema(SCHEMA)
    same(rows(reader.csv(f"{folder}/by", header=True, multiLine=True, escape='"')), wanted)
    same(rows(session().read.schema(SCHEMA).json(f"{folder}/jsonl")))


globals()[sys.argv[1].replace("-", "_")](sys.argv[2])
