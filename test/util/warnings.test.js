import {readdirSync, readFileSync} from 'node:fs';
import {join} from 'node:path';
import test from 'ava';
import {optionsFor} from '../support/helpers/certificates.js';
import {rendezvousFor} from '../support/helpers/group.js';
import {folderFor, fromRoot, runProgram} from '../support/helpers/processes.js';

/** The messages of the scene's warnings, which must all have `code`. */
async function warningsOf(t, scene, code, options, env) {
  const {status, stdout, stderr} = await runProgram('mistakes', {scene, ...options}, env);
  t.is(status, 0, stderr);
  const warnings = JSON.parse(stdout);
  for (const warning of warnings) t.is(warning.code, `GPU_EXCHANGE_${code}`, warning.message);
  return warnings.map(({message}) => message);
}

test.serial('everything that takes options warns once of an unknown one, and of no other', async (t) => {
  t.deepEqual(await warningsOf(t, 'known options', 'UNKNOWN_OPTION', optionsFor('tls')), []);
  const messages = await warningsOf(t, 'unknown options', 'UNKNOWN_OPTION', optionsFor('tls'));
  const functions = 'Communicator.create Group.join close createOutput delivered doGet doPut end hash schema';
  const owners = [
    ...`${functions} toDevice toIPCStream write`.split(' ').map((name) => `${name}()`),
    ...['ExchangeClient', 'ExchangeError', 'ExchangeServer', 'ExchangeSource', 'RpcServer'],
    ...["a group's call", 'a sort key', 'spill', 'tls'],
  ];
  t.deepEqual(messages.map((message) => /"colour" of (.*); it takes \w/.exec(message)?.[1]).sort(), owners.sort());
});

test.serial('a slip gets the nearest name, and endless ones do not flood the log', async (t) => {
  t.deepEqual(await warningsOf(t, 'slips', 'UNKNOWN_OPTION'), [
    'gpu-exchange ignores the unknown option "memorylimit" of ExchangeServer; did you mean "memoryLimit"?',
    'gpu-exchange ignores the unknown option "retained" of createOutput(); did you mean "retain"?',
  ]);
  t.is((await warningsOf(t, 'endless slips', 'UNKNOWN_OPTION')).length, 100);
});

test.serial('a spill folder that cannot be used is named at once, and once', async (t) => {
  const folder = folderFor(t);
  const [missing, file] = [join(folder, 'missing'), fromRoot('package.json')];
  const problems = async (spills, env) =>
    (await warningsOf(t, 'spill', 'SPILL_DIRECTORY', {spills}, env)).map((text) => /to (.*?)\. Writes/.exec(text)[1]);
  t.deepEqual(await problems([folder, missing, missing, file].map((directory) => ({directory}))), [
    `"${missing}", which does not exist`,
    `"${file}", which is not a folder`,
  ]);
  t.deepEqual(await problems([{}], {TMPDIR: missing}), [`"${missing}", which does not exist`]);
  t.deepEqual(await problems([false], {TMPDIR: missing}), []);
});

for (const [scene, expected] of Object.entries({
  'a timeout': '5 undelivered rows of task "task", because its time ran out',
  "the communicator's timeout": '10 undelivered rows of task "task", because its time ran out',
  'no reader': '10 undelivered rows of task "task", because no reader came within the stallTimeout of 1 ms',
  'no end': '10 undelivered rows of task "task", because it came before end()',
  'an output without an end': '10 undelivered rows of task "task", because it came before end()',
  "a group's timeout": '10 undelivered rows of call 1, because its time ran out',
  'a call that is cut off': 'the undelivered rows of 1 call, because its time ran out',
})) {
  test.serial(`close() warns of the rows that it gives up: ${scene}`, async (t) => {
    t.deepEqual(await warningsOf(t, scene, 'UNDELIVERED', {rendezvous: rendezvousFor(t)}), [
      `gpu-exchange: close() gave up ${expected}`,
    ]);
  });
}

for (const scene of [
  'retained rows that were read',
  'an empty partition without a reader',
  'a write that it has made reject',
  'an abort',
  'a release',
])
  test.serial(`close() is silent after ${scene}`, async (t) => t.deepEqual(await warningsOf(t, scene), []));

test('the manual has a row for each code of a warning', (t) => {
  const textOf = (path) => readFileSync(fromRoot(path), 'utf8');
  const emitted = readdirSync(fromRoot('src'), {recursive: true})
    .filter((name) => name.endsWith('.ts'))
    .flatMap((name) => textOf(`src/${name}`).match(/(?<=(warnOnce\(\s*|code: )')GPU_EXCHANGE_\w+/g) ?? []);
  t.deepEqual(
    textOf('docs/failures.md')
      .match(/(?<=^\| `)GPU_EXCHANGE_\w+/gm)
      .sort(),
    [...new Set(emitted)].sort(),
  );
});
