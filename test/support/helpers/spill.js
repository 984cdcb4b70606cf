import {readdirSync, readlinkSync} from 'node:fs';

/** Paths to the files that a process has open in `folder`, which have no names of their own. */
export function spillFiles(folder, pid = process.pid) {
  return readdirSync(`/proc/${pid}/fd`)
    .map((fd) => `/proc/${pid}/fd/${fd}`)
    .filter((path) => {
      try {
        return readlinkSync(path).startsWith(`${folder}/`);
      } catch {
        // It was closed after it was listed.
        return false;
      }
    });
}

/** Reads tables made by idsOnly(), and returns how many rows there were. Throws unless the ids go up by `step`. */
export async function countIds(stream, first = 0, step = 1) {
  let rows = 0;
  for await (const table of stream) {
    for (const id of table.toArrow().getChild('id').toArray()) {
      if (id !== first + rows++ * step) throw new Error(`row ${rows - 1} has the id ${id}`);
    }
  }
  return rows;
}
