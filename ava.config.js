export default {
  files: ['test/**/*.test.js'],
  // Processes, because tests send signals and measure memory.
  workerThreads: false,
  timeout: '5m',
  // The checkout is read-only in the guest of the RDMA tests.
  cache: false,
};
