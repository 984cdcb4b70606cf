import {createWriteStream, writeFileSync} from 'node:fs';
import {join} from 'node:path';
import {pipeline} from 'node:stream/promises';
import {PackedTable, toIPCStream} from 'gpu-exchange';
import {folderFor, python} from './processes.js';

/** Collects partitioned results as files, for pyarrow to compare with their inputs. */
export class Results {
  #entries = [];

  constructor(t) {
    this.folder = folderFor(t);
  }

  /** `parts` has a PackedTable or a TableStream for each partition. `entry` is what judge.check_partitions reads. */
  async add(entry, parts, format) {
    const name = `${this.#entries.length}-${entry.path.split('/').slice(-2).join('-')}`;
    const outputs = parts.map((_, p) => join(this.folder, `${name}-${entry.route}-${p}`));
    this.#entries.push({...entry, outputs});
    const write = (part, p) =>
      part instanceof PackedTable
        ? writeFileSync(outputs[p], part.toIPC())
        : pipeline(toIPCStream(part, {format}), createWriteStream(outputs[p]));
    await Promise.all(parts.map(write));
  }

  /** Resolves to how many results were checked. */
  judge() {
    const manifest = join(this.folder, 'manifest.json');
    writeFileSync(manifest, JSON.stringify(this.#entries));
    return python('judge.check_partitions', manifest);
  }
}
