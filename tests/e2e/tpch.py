"""DuckDB's answers, in the form that the examples print: tpch.py QUERY TABLE..."""

import decimal
import os
import sys

import duckdb

MONEY = {name: "DECIMAL(15,2)" for name in ["l_quantity", "l_extendedprice", "l_discount", "l_tax"]}


def table(path):
    """Any file or saved folder. Text holds no types, and DuckDB would take prices for doubles."""
    files = f"{path}/part-*" if os.path.isdir(path) else path
    if ".parquet" in path:
        return f"read_parquet('{files}')"
    if "lineitem" not in path:
        return f"read_csv('{files}')"
    if ".csv" in path:
        return f"read_csv('{files}', types={MONEY})"
    casts = ", ".join(f"{name}::{kind} AS {name}" for name, kind in MONEY.items())
    return f"(SELECT * REPLACE ({casts}) FROM read_json('{files}'))"


def q1(lineitem):
    rows = duckdb.sql(f"""
        SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
               sum(l_extendedprice * (1 - l_discount)),
               sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
               avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
        FROM {lineitem} WHERE l_shipdate <= DATE '1998-12-01' - 90 GROUP BY 1, 2 ORDER BY 1, 2""")
    places = decimal.Decimal("0.000001")
    mean = lambda it: decimal.Decimal(repr(it)).quantize(places, decimal.ROUND_HALF_UP)
    return [[*row[:6], *map(mean, row[6:9]), row[9]] for row in rows.fetchall()]


def q3(customer, orders, lineitem):
    return duckdb.sql(f"""
        SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)), o_orderdate, o_shippriority
        FROM {customer}, {orders}, {lineitem}
        WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
          AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
        GROUP BY 1, 3, 4 ORDER BY 2 DESC, 3, 1 LIMIT 10""").fetchall()


def differences(left, right):
    """How many rows the first has, and how many are in only one of the two."""
    only = lambda a, b: f"(SELECT count(*) FROM (FROM {a} EXCEPT ALL FROM {b}))"
    both = f"{only(left, right)} + {only(right, left)}"
    return duckdb.sql(f"SELECT count(*), {both} FROM {left}").fetchall()


duckdb.sql("SET autoinstall_known_extensions = false; SET enable_progress_bar = false")
query = {"tpch-q1": q1, "tpch-q3": q3, "differences": differences}[sys.argv[1]]
for row in query(*map(table, sys.argv[2:])):
    print(*row)
