// For --import: makes '@rapidsai/cudf' mean the stand-in.
import '../helpers/device.js';
import {register} from 'node:module';

const moduleOf = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const helper = new URL('../helpers/cudf-stand-in.js', import.meta.url);
const cudf = moduleOf(`import {standIn} from ${JSON.stringify(helper)}; export default standIn('22.12');`);
register(
  moduleOf(`export const resolve = (name, context, next) =>
    next(name === '@rapidsai/cudf' ? ${JSON.stringify(cudf)} : name, context);`),
);
