// memcpy.js BYTES PASSES. The limit for partition.js: a plain copy of as many bytes, into memory that is in use already.
const [bytes, passes] = process.argv.slice(2).map(Number);
const [source, target] = [Buffer.alloc(bytes, 1), Buffer.alloc(bytes, 2)];
const seconds = [];
while (seconds.length < passes) {
  const start = performance.now();
  target.set(source);
  seconds.push((performance.now() - start) / 1000);
}
console.log(JSON.stringify(seconds));
