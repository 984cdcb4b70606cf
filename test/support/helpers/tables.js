import {makeVector, Table, Utf8, vectorFromArray} from 'apache-arrow';
import {partition} from 'gpu-exchange';

export const [KiB, MiB, GiB] = [2 ** 10, 2 ** 20, 2 ** 30];

export const sequence = (count, start = 0) => Array.from({length: count}, (_, i) => start + i);

/** Rows with an Int32 `id` that counts up from `start`, and a string that is made from it. */
export function numbered(count, start = 0) {
  const ids = sequence(count, start);
  return new Table({id: makeVector(Int32Array.from(ids)), name: vectorFromArray(ids.map(nameOf), new Utf8())});
}

export const nameOf = (id) => (id % 7 === 3 ? null : `row ${id}`);

/** One Int32 column, `id`, of `bytes` in all. Quick to make. */
export function idsOnly(bytes, start = 0) {
  return new Table({id: makeVector(new Int32Array(bytes / 4).map((_, i) => start + i))});
}

/** A table from pairs of values and their type, by column name. */
export function tableOf(columns) {
  return new Table(
    Object.fromEntries(Object.entries(columns).map(([name, [values, type]]) => [name, vectorFromArray(values, type)])),
  );
}

export const valuesOf = (packed, name) => [...packed.toArrow().getChild(name)];

/** The ids of a table or tables made by numbered() or idsOnly(), after a check that each name belongs to its id. */
export function idsOf(tables) {
  return [tables].flat().flatMap((table) => {
    const ids = Array.from(table.toArrow().getChild('id').toArray());
    const names = table.toArrow().getChild('name');
    if (names && ids.some((id, row) => names.get(row) !== nameOf(id))) throw new Error('a row has the name of another');
    return ids;
  });
}

export async function collect(stream) {
  const items = [];
  for await (const item of stream) items.push(item);
  return items;
}

export const readIds = async (stream) => idsOf(await collect(stream));

/** The partition of each row of `table`. */
export async function placementsOf(table, partitioning) {
  const rows = makeVector(Int32Array.from(sequence(table.numRows)));
  const placements = [];
  for (const piece of await partition(table.assign(new Table({row: rows})), partitioning)) {
    if (piece.numRows > 0) for (const row of valuesOf(piece, 'row')) placements[row] = piece.partition;
  }
  return placements;
}
