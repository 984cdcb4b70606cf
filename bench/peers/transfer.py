"""pyarrow Flight's do_get, with the same arguments as ../ours/transfer.js. Prints seconds for each pass."""

import json
import sys
import time

import pyarrow as pa
from pyarrow import flight

role, path, repeats, passes = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
table = pa.ipc.open_file(pa.OSFile(path)).read_all()

if role == "send":
    # One table of all the batches, so that no Python runs for each of them.
    repeated = pa.concat_tables([table] * repeats)

    class Server(flight.FlightServerBase):
        def do_get(self, context: flight.ServerCallContext, ticket: flight.Ticket) -> flight.FlightDataStream:
            return flight.RecordBatchStream(repeated)

    with Server("grpc://127.0.0.1:0") as server:
        print(f"grpc://127.0.0.1:{server.port}", flush=True)
        sys.stdin.read()
else:
    client = flight.connect(sys.argv[6])
    seconds = []
    for _ in range(passes):
        start, rows = time.perf_counter(), 0
        for chunk in client.do_get(flight.Ticket(b"")):
            rows += chunk.data.num_rows
        seconds.append(time.perf_counter() - start)
        assert rows == table.num_rows * repeats
        assert chunk.data[3][-1] == table[3][-1]
    print(json.dumps(seconds))
