// Reads the tables that UCX prints under UCX_PROTO_INFO=used. Only UCX knows whether a transfer really used CUDA IPC.

/** Only the handshake's trial sends smaller bodies, to learn whether UCX copies those in fragments. */
const LEAST_BODY = 256 * 1024;

/** Of a range of sizes such as 16K..262143, or 1M..inf. */
function endOf(range) {
  const [, digits, unit] = /(\d+)([KMG]?)$/.exec(range) ?? [];
  return digits ? digits * 1024 ** (unit ? 'KMG'.indexOf(unit) + 1 : 0) : Infinity;
}

/** The protocols that moved the data of large messages, each with its `operation`, `count`, `method` and `lanes`. */
export function transfersIn(output) {
  const transfers = [];
  let operation = '';
  for (const line of output.split('\n')) {
    const cells = line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim());
    // A table has two lines of title, of which the second names the operation.
    if (cells.length === 1) [operation] = cells;
    const [count, range, method, lanes] = cells;
    if (cells.length !== 4 || endOf(range) < LEAST_BODY) continue;
    // A question mark is a guess at what the other process will do. That one prints what it did.
    if (count > 0 && /^rendezvous data (send|fetch)/.test(operation) && !method.startsWith('(?)'))
      transfers.push({operation, count: Number(count), method, lanes});
  }
  return transfers;
}

/** Whether device memory was moved, and always by CUDA IPC with no fragments staged on the way. */
export function usedCudaIpc(transfers) {
  const onDevice = transfers.filter(({operation}) => /\bcuda\b/.test(operation));
  const isIpc = ({method, lanes}) => lanes.includes('cuda_ipc') && !/frag|pipeline/.test(method);
  return onDevice.length > 0 && onDevice.every(isIpc);
}
