// Loads UCX into a process whose heap cannot grow. Prints by how much the heap has shrunk, and what else has changed.
import {readFileSync} from 'node:fs';
import {createRequire} from 'node:module';
import {addon} from '../../../dist/internals.js';

const limits = () => readFileSync('/proc/self/limits', 'utf8');
const {heapEnd} = createRequire(import.meta.url)('../../../build/test/host/heap_wall.node');
const before = {end: heapEnd(), limits: limits()};
addon();
console.log(JSON.stringify({lostBytes: before.end - heapEnd(), keptLimits: limits() === before.limits}));
