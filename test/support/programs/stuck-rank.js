// Reports to rank 0 as a rank would, and then only passes on messages between that and the test.
import {Communicator} from 'gpu-exchange';
import {describe, options, report} from './common.js';

const {rank, size, first} = options;
const node = await Communicator.create();
const link = await Communicator.hubOf(node).connect(first);
const open = () => link.open('group/join', {rank, size, address: node.address});
const stream = open();
// A second report is refused only once the first has been taken.
const reported = new Promise((resolve) => open().listen({closed: resolve})).then(() => report('reported'));
stream.listen({
  message: ({type}) => void reported.then(() => report(type)),
  closed: (error) => void reported.then(() => report(describe(error))),
});
process.on('message', (fields) => stream.send(fields));
