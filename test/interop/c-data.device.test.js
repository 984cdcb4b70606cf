// The C Device interface in device memory, and its rules of ownership. Arrow C++ judges the formats elsewhere.
import {Caller, contentsOf, cuda, deviceUsage, onDevice, SLOW} from '../support/helpers/device.js';
import {readFileSync} from 'node:fs';
import {Utf8View} from 'apache-arrow';
import test from 'ava';
import {concat, partition, roundRobin} from 'gpu-exchange';
import {exportDeviceArray, importDeviceArray} from 'gpu-exchange/c-data';
import {collectAll, cSchemaOf, Shape} from '../../dist/internals.js';
import {
  CPU,
  CUDA,
  MANAGED,
  newStructs,
  peer,
  PINNED,
  Producer,
  readArray,
  thereAndBack,
  wordsAt,
} from '../support/helpers/c-structs.js';
import {fromRoot} from '../support/helpers/processes.js';
import {idsOf, idsOnly, numbered, sequence, tableOf} from '../support/helpers/tables.js';

// Every buffer then has bounds that the emulator, or compute-sanitizer, can see.
process.env.GPU_EXCHANGE_SLABS = 'off';

const CASES = JSON.parse(readFileSync(fromRoot('build/test/tables/cases.json'))).slice(0, process.env.TEST_CASES);

/** A caller whose buffers stay where they are, on the host. */
const hostCaller = () =>
  Object.assign(new Caller(0n), {
    upload: (view) =>
      view?.byteLength
        ? {ptr: cuda.addressOf(new Uint8Array(view.buffer, view.byteOffset, view.byteLength)), view}
        : null,
  });

/** The descriptions that a Producer takes. */
function describe(caller, input) {
  const {schema, numRows, columns} = caller.table(input);
  return [{length: numRows, nullCount: 0, buffers: [null], children: columns}, cSchemaOf(Shape.of(schema))];
}

const idsOnDevice = async (table) => idsOf(await table.toHost());
const bytesOfIds = (ids) => Buffer.from(Int32Array.from(ids).buffer);

function releaseBoth([array, schema]) {
  peer.releaseArray(cuda.addressOf(array));
  peer.releaseSchema(cuda.addressOf(schema));
}

test.serial('random tables are imported from a device as from the CPU, and survive an export', async (t) => {
  for (const {path, start, end} of CASES) {
    const [batch, caller] = [(await concat(readFileSync(fromRoot(path)))).toArrow(), new Caller()];
    const [[onGpu, schema], [onCpu]] = [describe(caller, batch), describe(hostCaller(), batch)];
    const rows = {offset: start, length: end - start};
    const producer = new Producer({...onGpu, ...rows}, schema, {event: cuda.recordEvent(caller.stream)});
    const table = await importDeviceArray(...producer.structs);
    caller.free();
    const expected = await importDeviceArray(...new Producer({...onCpu, ...rows}, schema, {deviceType: CPU}).structs);
    t.deepEqual([table.memory, producer.releases], ['device', 2]);
    t.deepEqual(await contentsOf(table), await contentsOf(expected), path);

    // The first export may drop values under nulls, which Arrow C++ judges elsewhere. The second has none to drop.
    const once = await thereAndBack(table);
    const contents = await contentsOf(once);
    const twice = await thereAndBack(once);
    t.deepEqual([twice.numRows, await contentsOf(twice)], [expected.numRows, contents], path);
    twice.dispose();
  }
});

test.serial('an import moves the structs at once, and waits for a late sync_event without blocking', async (t) => {
  const caller = new Caller();
  const described = describe(caller, numbered(1000));
  // The offsets, which give the size of the text, are late too.
  const buffers = described[0].children.flatMap((column) => column.buffers).filter(Boolean);
  const contents = buffers.map(({ptr, byteLength}) => cuda.read(ptr, byteLength, caller.stream));
  for (const {ptr, byteLength} of buffers) cuda.fill(ptr, 0xff, byteLength, caller.stream);
  cuda.synchronize(caller.stream);
  cuda.delay(caller.stream, SLOW);
  buffers.forEach(({ptr}, i) => cuda.write(ptr, contents[i], caller.stream));
  const producer = new Producer(...described, {event: cuda.recordEvent(caller.stream)});

  const importing = importDeviceArray(...producer.structs);
  t.deepEqual([producer.isMoved, producer.releases], [true, 0]);
  peer.poke(producer.structs[0], Buffer.alloc(128));
  t.deepEqual(await idsOnDevice(await importing), sequence(1000));
  t.is(producer.releases, 2);
  caller.free();
});

test.serial('an import has finished reading when it releases', async (t) => {
  for (let round = 0; round < 10; round++) {
    const caller = new Caller();
    const described = describe(caller, idsOnly(200_000));
    const {ptr, byteLength} = described[0].children[0].buffers[1];
    const producer = new Producer(...described, {event: cuda.recordEvent(caller.stream)});
    producer.onRelease = () => {
      cuda.fill(ptr, 0xff, byteLength, caller.stream);
      cuda.synchronize(caller.stream);
    };
    t.true((await idsOnDevice(await importDeviceArray(...producer.structs))).every((id, row) => id === row));
    caller.free();
  }
});

test.serial(
  'pinned memory is read by the CPU once its event has fired, and managed memory by the device',
  async (t) => {
    const [caller, input] = [new Caller(), idsOnly(400)];
    const event = () => cuda.recordEvent(caller.stream);
    const pinned = new Producer(...describe(hostCaller(), input), {deviceType: PINNED, deviceId: -1, event: event()});
    const managed = new Producer(...describe(caller, input), {deviceType: MANAGED, deviceId: -1, event: event()});
    for (const [producer, memory] of [
      [pinned, 'host'],
      [managed, 'device'],
    ]) {
      const table = await importDeviceArray(...producer.structs);
      t.deepEqual([table.memory, await idsOnDevice(table)], [memory, sequence(100)]);
    }
  },
);

test.serial('whatever an import refuses, it releases once', async (t) => {
  const badText = Buffer.concat([bytesOfIds([1, 1]), Buffer.of(0xff), bytesOfIds([0])]);
  const nested = (depth) => ({format: '+l', children: [depth > 0 ? nested(depth - 1) : {format: 'i'}]});
  const setLastOffset = (value) => (name) => cuda.write(name.buffers[1].ptr + 40n, bytesOfIds([value]), caller.stream);
  const caller = new Caller();
  // Each changes the column "name", its field, the root, or the place.
  const cases = [
    [(_, field) => (field.format = '+r'), 'UNSUPPORTED', /field "name" is run-end encoded/],
    [(_, field) => (field.format = '+vl'), 'UNSUPPORTED', /field "name" is a list view/],
    [(_, field) => (field.format = 'x'), 'UNSUPPORTED', /field "name" has the unknown format "x"/],
    [(_, field) => (field.format = '+l'), 'CORRUPT_DATA', /field "name" has children that do not suit/],
    [(_, field) => (field.format = 'd:5,2,100'), 'CORRUPT_DATA', /field "name" has a malformed type/],
    [(_, field) => (field.format = 'i'), 'CORRUPT_DATA', /field "name" has 3 buffers, but its type has 2/],
    [(_, field) => (field.name = 'id'), 'UNSUPPORTED', /field "id" appears twice/],
    [(_, field) => (field.metadata = badText), 'UNSUPPORTED', /field "name" has metadata that is not UTF-8/],
    [(_, field) => (field.metadata = bytesOfIds([-1])), 'CORRUPT_DATA', /damaged metadata/],
    [(_, field) => (field.dictionary = {format: 'u'}), 'CORRUPT_DATA', /"name" has dictionary indices that are not/],
    [(_, field) => Object.assign(field, nested(70)), 'LIMIT_EXCEEDED', /nested more than 64 deep/],
    [(name) => (name.offset = -1), 'CORRUPT_DATA', /field "name" has an impossible length/],
    [(name) => (name.length = 9), 'CORRUPT_DATA', /field "name" is shorter than its parent/],
    [(name) => (name.buffers[1] = null), 'CORRUPT_DATA', /field "name" lacks a buffer/],
    [
      (name) => (name.buffers[2].ptr = cuda.addressOf(badText)),
      'INVALID_ARGUMENT',
      /"name" has a buffer that is not in/,
    ],
    [setLastOffset(-1), 'CORRUPT_DATA', /field "name" has a buffer of an impossible size/],
    [setLastOffset(1), 'CORRUPT_DATA', /field "name" has offsets/],
    [(_, __, {root}) => root.children.pop(), 'CORRUPT_DATA', /the table does not have the children/],
    [(_, __, {root}) => (root.children[1] = null), 'CORRUPT_DATA', /a child that is missing or released/],
    [(name, _, {root}) => Object.assign(root, {nullCount: -1, buffers: [name.buffers[0]]}), 'UNSUPPORTED', /null rows/],
    [(_, __, {schema}) => (schema.format = 'i'), 'UNSUPPORTED', /a table is a struct array/],
    [(_, __, {place}) => (place.deviceType = 10), 'UNSUPPORTED', /device type 10/],
    [(_, __, {place}) => (place.deviceId = 63), 'NO_DEVICE', /no device 63/],
  ];
  for (const [change, code, message] of cases) {
    const [[root, schema], place] = [describe(caller, numbered(10)), {}];
    change(root.children[1], schema.children[1], {root, schema, place});
    const producer = new Producer(root, schema, {...place, event: cuda.recordEvent(caller.stream)});
    await t.throwsAsync(importDeviceArray(...producer.structs), {code, message});
    t.deepEqual([producer.isMoved, producer.releases], [true, 2], String(message));
  }
  caller.free();
});

test.serial('when an argument is refused, neither struct is touched', async (t) => {
  const input = numbered(3);
  const [used, fresh] = sequence(2).map(() => new Producer(...describe(hostCaller(), input), {deviceType: CPU}));
  await importDeviceArray(...used.structs);
  const [array, schema] = fresh.structs;
  const refusals = [
    [used.structs[0], schema, /the array is released/],
    [array, used.structs[1], /the schema is released/],
    [0n, schema, /expected array to be/],
    [Number(array), schema, /expected array to be/],
    [array, new Uint8Array(80), /a Uint8Array of 72 bytes/],
  ];
  for (const [first, second, message] of refusals)
    await t.throwsAsync(importDeviceArray(first, second), {code: 'INVALID_ARGUMENT', message});
  t.deepEqual(idsOf(await importDeviceArray(array, schema)), [0, 1, 2]);
  t.deepEqual([used.releases, fresh.releases], [2, 2]);

  const [structs, disposed] = [newStructs(), await concat(input)];
  disposed.dispose();
  await t.throwsAsync(exportDeviceArray(disposed, ...structs), {code: 'CLOSED'});
  await t.throwsAsync(exportDeviceArray(7, ...structs), {code: 'INVALID_ARGUMENT'});
  await t.throwsAsync(exportDeviceArray(input, structs[0], 0n), {code: 'INVALID_ARGUMENT'});
  const oddName = tableOf({'a\0b': [['x'], new Utf8View()]});
  await t.throwsAsync(exportDeviceArray(oddName, ...structs), {code: 'UNSUPPORTED', message: /has a NUL/});
  t.deepEqual(structs, newStructs());
});

test.serial("an export has the table's own addresses, exact counts, and zeros in its reserved bytes", async (t) => {
  const [table, stream] = [await onDevice(numbered(100)), cuda.createStream()];
  const structs = newStructs();
  await exportDeviceArray(table, ...structs.map(cuda.addressOf));
  const address = cuda.addressOf(structs[0]);
  const [deviceId, deviceType, event, ...reserved] = wordsAt(address + 80n, 6);
  t.deepEqual([deviceId, deviceType, event !== 0n, reserved], [0n, BigInt(CUDA), true, [0n, 0n, 0n]]);

  const borrowed = table.borrow(stream);
  const [id, name] = borrowed.columns.map(({buffers}) => buffers.map((buffer) => buffer?.ptr ?? 0n));
  borrowed.release();
  t.like(readArray(address), {
    ...{length: 100, nullCount: 0, offset: 0, buffers: [0n]},
    children: [
      {length: 100, nullCount: 0, offset: 0, buffers: id},
      {length: 100, nullCount: 14, offset: 0, buffers: name},
    ],
  });
  releaseBoth(structs);

  await exportDeviceArray(await table.toHost(), ...structs);
  t.deepEqual(wordsAt(address + 80n, 6), [-1n, BigInt(CPU), 0n, 0n, 0n, 0n]);
  releaseBoth(structs);
});

test.serial('a consumer that waits for sync_event sees rows that were still being written', async (t) => {
  const stream = cuda.createStream();
  for (let round = 0; round < 10; round++) {
    const [input, structs] = [await onDevice(idsOnly(400_000, round)), newStructs()];
    const [table] = await partition(input, roundRobin(2));
    await exportDeviceArray(table, ...structs);
    const address = cuda.addressOf(structs[0]);
    cuda.waitEvent(stream, wordsAt(wordsAt(address + 96n, 1)[0], 1)[0]);
    const bytes = cuda.read(readArray(address).children[0].buffers[1], 200_000, stream);
    t.true(bytes.equals(bytesOfIds(sequence(50_000).map((i) => round + 2 * i))));
    releaseBoth(structs);
  }
});

test.serial(
  'a child that is moved out outlives its table and its parent, and the last release frees all',
  async (t) => {
    await collectAll();
    const {inUse} = deviceUsage();
    const text = 'more than twelve bytes';
    const [table, structs] = [await onDevice(tableOf({text: [[text], new Utf8View()]})), newStructs()];
    await exportDeviceArray(table, ...structs);
    table.dispose();

    const [root, child] = [Buffer.from(structs[0]), Buffer.alloc(80)];
    structs[0].fill(0xee);
    const stream = cuda.createStream();
    cuda.waitEvent(stream, wordsAt(root.readBigUInt64LE(96), 1)[0]);
    const {address} = readArray(cuda.addressOf(root)).children[0];
    peer.peek(address, 80).copy(child);
    peer.poke(address + 64n, Buffer.alloc(8));
    releaseBoth([root, structs[1]]);
    t.deepEqual([root.readBigUInt64LE(64), structs[1].readBigUInt64LE(56)], [0n, 0n]);

    t.true(deviceUsage().inUse >= inUse + table.byteLength);
    const [, , data, sizes] = readArray(cuda.addressOf(child)).buffers;
    // Arrow C++ reads the sizes on the host, and others may do so on the device.
    const [[size], copy] = [wordsAt(sizes, 1), cuda.malloc(8)];
    cuda.copy(copy, sizes, 8, stream);
    t.is(cuda.read(copy, 8, stream).readBigInt64LE(), size);
    cuda.free(copy);
    t.is(cuda.read(data, Number(size), stream).toString(), text);
    peer.releaseArray(cuda.addressOf(child));
    t.is(deviceUsage().inUse, inUse);
  },
);
