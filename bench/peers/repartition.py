"""DataFusion's RepartitionExec, with the arguments of partition.py. Prints seconds for each pass."""

import json
import sys
import time

import pyarrow as pa
from datafusion import ExecutionPlan, SessionConfig, SessionContext

path, key, count, passes = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
table = pa.ipc.open_file(pa.OSFile(path)).read_all()
batches = table.to_batches()


def repartition_of(context: SessionContext) -> ExecutionPlan:
    """The optimiser drops a repartition that nothing needs, so this takes the one below a window function."""
    plan = context.sql(f'SELECT *, row_number() OVER (PARTITION BY "{key}") FROM input').execution_plan()
    while not plan.display().startswith("RepartitionExec: partitioning=Hash"):
        (plan,) = plan.children()
    assert plan.partition_count == count and "Sort" not in plan.display_indent()
    return plan


seconds = []
for _ in range(passes):
    rows, spent = 0, 0.0
    # One batch at a time, as on our side: the partitions are read in turn, so the others pile up meanwhile.
    for batch in batches:
        settings = SessionConfig().with_target_partitions(count)
        context = SessionContext(settings.set("datafusion.optimizer.enable_round_robin_repartition", "false"))
        context.register_record_batches("input", [[batch]])
        plan = repartition_of(context)
        start = time.perf_counter()
        streams = [context.execute(plan, partition) for partition in range(count)]
        rows += sum(piece.to_pyarrow().num_rows for stream in streams for piece in stream)
        spent += time.perf_counter() - start
    seconds.append(spent)
    assert rows == table.num_rows
print(json.dumps(seconds))
