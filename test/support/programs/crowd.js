// Makes `count` communicators that all dial `address` at once, each to read a partition of its own.
import {Communicator, ExchangeSource} from 'gpu-exchange';
import {collect, sequence} from '../helpers/tables.js';
import {options, report} from './common.js';

const {address, count} = options;
const nodes = await Promise.all(sequence(count).map(() => Communicator.create(options.node)));
const read = (node, partition) => collect(new ExchangeSource(node, {address, taskId: 'task', partition}));
const parts = await Promise.all(nodes.map(read));
await report(parts.map((tables) => tables.reduce((rows, {numRows}) => rows + numRows, 0)));
process.once('message', () => Promise.all(nodes.map((node) => node.close())));
