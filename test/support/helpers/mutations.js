import {randomFrom} from './fake-network.js';

const NUMBERS = [
  0,
  1,
  -1,
  2,
  0.5,
  63,
  64,
  65,
  255,
  2 ** 16,
  2 ** 31 - 1,
  2 ** 31,
  2 ** 32 - 1,
  2 ** 32,
  2 ** 53 - 1,
  2 ** 53,
  1e308,
];
const TYPES = [
  'open',
  'accept',
  'schema',
  'offer',
  'body',
  'credit',
  'end',
  'close',
  'goodbye',
  'refusal',
  'proof',
  'abandon',
];
const ODDITIES = [
  undefined,
  null,
  true,
  '',
  '\u001b[2J',
  '__proto__',
  'x'.repeat(3000),
  [],
  [[[0]]],
  {},
  {length: 2 ** 40},
];

/** Seeded choices, and the damage that is made from them. */
export class Dice {
  constructor(seed) {
    this.random = randomFrom(seed);
  }

  below(count) {
    return Math.floor(this.random() * count);
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  /** A copy with one field changed, removed or added. */
  damageFields(fields) {
    const name = this.pick([
      ...Object.keys(fields),
      this.pick(['code', 'device', 'direct', 'problem', 'bodies', 'inline']),
    ]);
    const near = typeof fields[name] === 'number' ? [-64, -1, 1, 2, 64].map((step) => fields[name] + step) : TYPES;
    return {...fields, [name]: this.pick(this.pick([NUMBERS, ODDITIES, near]))};
  }

  /** A copy with a few changes, some of which alter the length. */
  damageBytes(original) {
    let bytes = Buffer.from(original);
    do {
      const [at, length] = [this.below(bytes.length), 1 + this.below(16)];
      const word = at - (at % 4);
      const before = bytes.subarray(0, at);
      this.pick([
        () => (bytes[at] ^= 1 << this.below(8)),
        () => (bytes[at] = this.below(256)),
        () => word + 4 <= bytes.length && bytes.writeUInt32LE(this.pick(NUMBERS) >>> 0, word),
        () => bytes.copy(bytes, at, this.below(bytes.length), bytes.length),
        () => (bytes = Buffer.concat([before, bytes.subarray(at + length)])),
        () => (bytes = Buffer.concat([before, Buffer.alloc(length, this.below(256)), bytes.subarray(at)])),
        () => (bytes = before),
      ])();
    } while (this.random() < 0.3);
    return bytes;
  }
}
