// From CommonJS, which also gets another copy of apache-arrow than the package does.
const assert = require('node:assert/strict');
const {tableFromArrays} = require('apache-arrow');
const {partition, roundRobin} = require('gpu-exchange');

partition(tableFromArrays({id: Int32Array.of(1, 2, 3)}), roundRobin(2)).then(([first]) =>
  assert.deepEqual([...first.toArrow().getChild('id')], [1, 3]),
);
