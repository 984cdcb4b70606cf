"""TPC-H's own queries on one DuckDB, in exact decimals: the judge of examples/tpch."""

import math
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa

QUERIES = {
    "q1": """
        SELECT l_returnflag, l_linestatus, sum(l_quantity) AS sum_qty, sum(l_extendedprice) AS sum_base_price,
            sum(l_extendedprice * (1 - l_discount)) AS sum_disc_price,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge, avg(l_quantity) AS avg_qty,
            avg(l_extendedprice) AS avg_price, avg(l_discount) AS avg_disc, count(*) AS count_order
        FROM lineitem WHERE l_shipdate <= DATE '1998-12-01' - INTERVAL 90 DAY
        GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus""",
    "q3": """
        SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate, o_shippriority
        FROM customer, orders, lineitem
        WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
            AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
        GROUP BY l_orderkey, o_orderdate, o_shippriority ORDER BY revenue DESC, o_orderdate LIMIT 10""",
    "q5": """
        SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS revenue
        FROM customer, orders, lineitem, supplier, nation, region
        WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND l_suppkey = s_suppkey
            AND c_nationkey = s_nationkey AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey
            AND r_name = 'ASIA' AND o_orderdate >= DATE '1994-01-01'
            AND o_orderdate < DATE '1994-01-01' + INTERVAL 1 YEAR
        GROUP BY n_name ORDER BY revenue DESC""",
    "q18": """
        SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) AS sum_qty
        FROM customer, orders, lineitem
        WHERE o_orderkey IN (SELECT l_orderkey FROM lineitem GROUP BY l_orderkey HAVING sum(l_quantity) > 300)
            AND c_custkey = o_custkey AND o_orderkey = l_orderkey
        GROUP BY c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice
        ORDER BY o_totalprice DESC, o_orderdate LIMIT 100""",
}


def same(found, expected):
    # The example adds doubles, in an order that depends on the ranks.
    if isinstance(expected, (Decimal, float)):
        return math.isclose(found, expected, rel_tol=1e-11)
    return found == expected


def check(data, out):
    """Asserts that the answers in `out` have DuckDB's columns and rows, in order. Returns the row counts."""
    db = duckdb.connect()
    # It would go to standard output, with the result.
    db.execute("SET enable_progress_bar = false")
    for folder in Path(data).iterdir():
        db.read_parquet(str(folder / "*.parquet")).create_view(folder.name)
    counts = {}
    for name, query in QUERIES.items():
        relation = db.sql(query)
        expected = relation.fetchall()
        answer = pa.ipc.open_file(Path(out) / f"{name}.arrow").read_all()
        assert answer.column_names == relation.columns, (name, answer.column_names)
        assert len(answer) == len(expected) > 0, (name, len(answer), len(expected))
        for row, wanted in zip(answer.to_pylist(), expected):
            assert all(map(same, row.values(), wanted)), (name, row, wanted)
        counts[name] = len(answer)
    return counts
