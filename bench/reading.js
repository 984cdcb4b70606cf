// How every benchmark reads a table: toArrow(), then free(). BENCH_FREE=off leaves the tables to the garbage collector.
const frees = process.env.BENCH_FREE !== 'off';

/** Returns what `look` finds in the table's batch, which is empty afterwards. By default, that is the number of rows. */
export function read(table, look = (batch) => batch.numRows) {
  const found = look(table.toArrow());
  if (frees) table.free();
  return found;
}

/** Reads a stream, and adds up what `look` finds in each batch. */
export async function readAll(stream, look) {
  let total = 0;
  for await (const table of stream) total += read(table, look);
  return total;
}

/** Reads a stream of ints that should have `expectedRows`. Returns the rows that it had, and the last one's value of d. */
export async function readToLast(stream, expectedRows) {
  let [rows, last] = [0];
  function look(batch) {
    if (rows + batch.numRows === expectedRows && batch.numRows > 0) last = batch.at(-1).d;
    return batch.numRows;
  }
  for await (const table of stream) rows += read(table, look);
  return `${rows} ${last}`;
}
