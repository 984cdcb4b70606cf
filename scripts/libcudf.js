// Compiles examples/libcudf against libcudf's wheel, and loads it. With a GPU, it runs the example too.
// The wheels take 440 MB to download, so no other command needs them.
import {mkdirSync} from 'node:fs';
import {dirname, join} from 'node:path';
import {Device} from '../dist/internals.js';
import {addonFlags} from './lib/addon.js';
import {checkPrerequisites} from './lib/prerequisites.js';
import {root, run} from './lib/run.js';
import {wheels} from './lib/wheels.js';

const ADDON = 'build/libcudf/addon.node';
const compiler = checkPrerequisites();
const [rapids, cuda] = [wheels('libcudf'), join(wheels('build'), 'nvidia/cu13')];

const headers = [
  ...['libcudf/include', 'libcudf/include/rapids', 'librmm/include', 'rapids_logger/include'].map((path) =>
    join(rapids, path),
  ),
  join(cuda, 'include'),
  // For the declarations of Arrow's C structs, which libcudf's wheel leaves out.
  join(wheels('peers'), 'pyarrow/include'),
];
// libcudf does not know where the other wheels are, so the addon has to load them all.
const libraries = [
  ...['libcudf', 'librmm', 'libkvikio'].map((name) => `${name}/lib64/${name}.so`),
  'rapids_logger/lib64/librapids_logger.so',
  'nvidia/libnvcomp/lib64/libnvcomp.so.5',
  'nvidia/cu13/lib/libnvrtc.so.13',
  'nvidia/cu13/lib/libnvJitLink.so.13',
].map((path) => join(rapids, path));

mkdirSync(join(root, dirname(ADDON)), {recursive: true});
run(compiler, [
  ...addonFlags(...headers),
  // The first turns libcudf's exceptions into JavaScript errors.
  ...['-DNODE_ADDON_API_CPP_EXCEPTIONS_ALL', '-Werror', 'examples/libcudf/addon.cpp'],
  '-Wl,--no-as-needed',
  ...libraries.flatMap((path) => [path, `-Wl,-rpath,${dirname(path)}`]),
  ...[join(cuda, 'lib/libcudart_static.a'), '-Wl,--exclude-libs,ALL', '-pthread', '-ldl', '-lrt'],
  // Node supplies some symbols, so the linker cannot insist on all of them. This makes the loader do so.
  ...['-Wl,-z,now', '-o', ADDON],
]);
run(process.execPath, ['--eval', `require('./${ADDON}')`]);
console.log(`${ADDON} is linked against libcudf, and loads.`);

await Device.count().then(
  () => run(process.execPath, ['examples/libcudf/main.js']),
  ({message}) => console.log(`The example was NOT RUN, because ${message}.`),
);
