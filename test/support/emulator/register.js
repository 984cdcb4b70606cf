// Makes this process, and those that it starts, load the addon that is linked to the emulator in place of the real one.
import {fileURLToPath} from 'node:url';

const emulated = fileURLToPath(new URL('../../../build/test/emulated/gpu_exchange.node', import.meta.url));
const dlopen = process.dlopen;
process.dlopen = (module, path, ...flags) =>
  dlopen(module, path.endsWith('/gpu_exchange.node') ? emulated : path, ...flags);

const option = `--import=${import.meta.url}`;
if (!process.env.NODE_OPTIONS?.includes(option)) {
  process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ''} ${option}`;
  process.env.EMULATOR_UCX ??= 'direct';
  delete process.env.CUDA_VISIBLE_DEVICES;
}
