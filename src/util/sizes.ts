export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

export function sum<T>(items: Iterable<T>, amountOf: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += amountOf(item);
  return total;
}

/** The bytes of any typed array, without a copy. */
export function bytesOf(view: ArrayBufferView): Buffer {
  // No view can be made of a buffer that has been detached.
  if (view.byteLength === 0) return Buffer.alloc(0);
  return Buffer.from(view.buffer, view.byteOffset, view.byteLength);
}

/** Reads sizes such as 4096, 64M, 512MiB and 1.5GB. A bare prefix is binary. */
export function parseSize(text: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?) ?(?:([KMGT])(iB|B)?|B)?$/i.exec(text);
  if (!match) return undefined;
  const [, number, prefix = '', suffix = ''] = match;
  const power = prefix ? 'KMGT'.indexOf(prefix.toUpperCase()) + 1 : 0;
  return Math.floor(Number(number) * (suffix.length === 1 ? 1000 : 1024) ** power);
}
