import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {isDeepStrictEqual} from 'node:util';
import {setTimeout} from 'node:timers/promises';
import {fromRoot} from './processes.js';
import {isStopped} from './resources.js';

/** In each table that a party serves, unless it is told otherwise. That makes 1 MiB. */
export const ROWS = 131_072;
/** The input of a task that outlasts any test, and must not fill the disk meanwhile. */
export const ENDLESS = {tables: 1e9, server: {spill: false}};

/** Polls, without using up a core, until `read()` gives `expected`. Returns the last value if it never does. */
export async function settled(read, expected) {
  for (const limit = performance.now() + 20_000; ;) {
    const value = await read();
    if (performance.now() > limit || isDeepStrictEqual(value, expected)) return value;
    await setTimeout(10);
  }
}

/** A process that runs programs/party.js. `launcher` is a command that replaces itself with its arguments. */
export class Party {
  stderr = '';
  #child;
  #answers = new Map();
  #lastId = 0;

  constructor(t, {env, launcher = []} = {}) {
    // A sanitizer's runtime is for Node alone; a launcher may not survive it.
    const node = [
      'env',
      `LD_PRELOAD=${process.env.LD_PRELOAD ?? ''}`,
      process.execPath,
      '--expose-gc',
      '--no-warnings',
    ];
    const [command, ...args] = [...launcher, ...node, fromRoot('test/support/programs/party.js')];
    this.#child = spawn(command, args, {
      env: {...process.env, LD_PRELOAD: '', ...env},
      stdio: ['ignore', 'inherit', 'pipe', 'ipc'],
    });
    this.pid = this.#child.pid;
    this.#child.stderr.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    this.#child.on('message', ({id, ...answer}) => this.#answers.get(id).resolve(answer));
    this.exited = once(this.#child, 'close').then(([status, signal]) => signal ?? status);
    this.exited.then(() => this.#answers.forEach(({resolve}) => resolve()));
    t.teardown(() => this.kill());
  }

  /** One that has its communicator. */
  static async open(t, options, processOptions) {
    const party = new Party(t, processOptions);
    await party.open(options);
    return party;
  }

  /** The orders that it has not answered. */
  get pending() {
    return Array.from(this.#answers.values(), ({order}) => order);
  }

  async open(options) {
    this.address = await this.ask('open', options);
  }

  /** Resolves to `{value}`, to `{error}` for an ExchangeError, or to `{exit}` if the process ends first. */
  async attempt(order, argument) {
    const id = ++this.#lastId;
    const answer = await new Promise((resolve) => {
      this.#answers.set(id, {order, resolve});
      this.#child.send({id, order, argument}, (error) => error && resolve());
    });
    this.#answers.delete(id);
    return answer ?? {exit: await this.exited};
  }

  async ask(order, argument) {
    const {value, ...problem} = await this.attempt(order, argument);
    if (Object.keys(problem).length > 0) throw new Error(`${order} failed: ${JSON.stringify(problem)}\n${this.stderr}`);
    return value;
  }

  holdings() {
    return this.ask('holdings');
  }

  /** What it holds once the garbage collector has found the tables that it forgot, which may keep an arena. */
  async baseline() {
    await settled(async () => (await this.holdings()).pooledBytes, 0);
    return {...(await this.holdings()), pooledBytes: 0};
  }

  /** What it holds once it has nothing beyond `baseline`, which may have counted a descriptor that was about to close. */
  settledAt(baseline) {
    const read = async () => {
      const now = await this.holdings();
      return {...now, descriptors: Math.max(now.descriptors, baseline.descriptors)};
    };
    return settled(read, baseline);
  }

  async stop() {
    this.#child.kill('SIGSTOP');
    await settled(() => isStopped(this.pid), true);
  }

  resume() {
    this.#child.kill('SIGCONT');
  }

  kill() {
    this.#child.kill('SIGKILL');
    return this.exited;
  }
}

/** Sends a task of `tables` from one party to another. Resolves to the number of rows that arrived. */
export async function transfer(producer, consumer, taskId, tables = 2) {
  const [, [rows]] = await Promise.all([
    producer.ask('serve', {taskId, tables}),
    consumer.ask('read', {taskId, addresses: [producer.address]}),
  ]);
  return rows;
}

/** Resolves, once tables are arriving, to promises of how each side's part ends. */
export async function startTask(producer, consumer, {taskId = 'task', ...input}) {
  const serving = producer.attempt('serve', {taskId, ...input});
  const reading = consumer.attempt('read', {taskId, addresses: [producer.address]});
  await Promise.race([consumer.ask('awaitTables', {taskId}), reading]);
  return {serving, reading};
}
