// The manual's samples compile, its commands exist, and its links lead somewhere.
import {spawnSync} from 'node:child_process';
import {existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync} from 'node:fs';
import {dirname, join} from 'node:path';
import test from 'ava';
import * as api from 'gpu-exchange';
import ts from 'typescript';
import {cli, execute, fromRoot} from '../support/helpers/processes.js';

const pages = ['README.md', ...readdirSync(fromRoot('docs')).map((name) => `docs/${name}`)]
  .filter((path) => path.endsWith('.md'))
  .map((path) => ({path, text: readFileSync(fromRoot(path), 'utf8')}));
const samples = (languages) =>
  pages.flatMap(({path, text}) =>
    Array.from(text.matchAll(new RegExp(`^\`\`\`(${languages})\\n([^]*?)^\`\`\``, 'gm')), ([, language, code]) => ({
      path,
      language,
      code,
    })),
  );

/** What a sample may use without making it. */
const GIVEN = {
  node: 'Communicator',
  server: 'ExchangeServer',
  output: 'ExchangeOutput',
  source: 'ExchangeSource',
  group: 'Group',
  table: 'PackedTable',
};
/** What stands for the reader's own code. */
const PLACEHOLDERS =
  'array launchMyKernel operator orders partitioning pl retain scan schema store stream task taskId'.split(' ');

test('every JavaScript and TypeScript sample compiles against the declarations', (t) => {
  // Within the package, so that its own name resolves.
  const folder = fromRoot('build/samples');
  mkdirSync(folder, {recursive: true});
  t.teardown(() => rmSync(folder, {recursive: true}));
  const globals = [
    // Optional, and checked by test:cudf-types.
    "declare module '@rapidsai/cudf';",
    ...Object.keys(api).map((name) => `declare const ${name}: typeof import('gpu-exchange').${name};`),
    ...PLACEHOLDERS.map((name) => `declare const ${name}: any;`),
    ...Object.entries(GIVEN).map(([name, type]) => `declare const ${name}: import('gpu-exchange').${type};`),
  ];
  const files = [
    ['globals.d.ts', globals.join('\n')],
    ...samples('js|ts').map(({path, language, code}, i) => [`${path.replace('/', '-')}-${i}.m${language}`, code]),
  ].map(([name, code]) => (writeFileSync(join(folder, name), code), join(folder, name)));
  t.true(files.length > 5);

  const settings = {
    target: 'esnext',
    module: 'nodenext',
    types: ['node'],
    checkJs: true,
    strict: false,
    skipLibCheck: true,
    noEmit: true,
  };
  const program = ts.createProgram(files, ts.convertCompilerOptionsFromJson(settings, folder).options);
  const problems = ts
    .getPreEmitDiagnostics(program)

    .map(({file, messageText}) => `${file?.fileName}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`);
  t.deepEqual(problems, []);
});

test('the samples of the exchange page run, and print what it shows', async (t) => {
  const {text} = pages.find(({path}) => path === 'docs/exchange.md');
  const shown = [...text.matchAll(/^```js\n([^]*?)^```\n\n```text\n([^]*?)^```/gm)];
  t.is(shown.length, text.match(/^```js$/gm).length);
  for (const [, code, stdout] of shown) {
    const result = await execute(process.execPath, ['--input-type=module', '--eval', code], {cwd: fromRoot('')});
    t.deepEqual(result, {status: 0, stdout, stderr: ''});
  }
});

test('every shell sample parses, and uses only commands, flags and scripts that exist', async (t) => {
  const helps = {};
  for (const {path, code} of samples('sh')) {
    t.is(spawnSync('bash', ['-n'], {input: code}).status, 0, path);
    for (const [, command, rest] of code.replaceAll('\\\n', '').matchAll(/gpu-exchange ([a-z]+)(.*?)( -- |#|$)/gm)) {
      const help = (helps[command] ??= (await cli([command, '--help'])).stdout);
      t.regex(help, new RegExp(`^Usage: gpu-exchange ${command} [^]*^Example:`, 'm'));
      for (const [flag] of rest.matchAll(/(?<= )--?[a-z][\w-]*/g)) t.regex(help, new RegExp(` ${flag}\\b`));
    }
  }
  const {scripts} = JSON.parse(readFileSync(fromRoot('package.json')));
  for (const {path, text} of pages) {
    for (const [, script] of text.matchAll(/npm run ([\w:-]+)/g)) t.truthy(scripts[script], `${path}: ${script}`);
    for (const [file] of text.matchAll(/\bexamples\/[\w/.-]*\w/g))
      t.true(existsSync(fromRoot(file)), `${path}: ${file}`);
  }
});

test('every link leads to a file and a heading', (t) => {
  const anchorsOf = (file) =>
    Array.from(readFileSync(file, 'utf8').matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  for (const {path, text} of pages) {
    for (const [link, target, anchor] of text.matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)/g)) {
      const file = fromRoot(target ? join(dirname(path), target) : path);
      t.true(existsSync(file) && (!anchor || anchorsOf(file).includes(anchor)), `${path}: ${link}`);
    }
  }
});
