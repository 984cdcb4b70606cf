// The addon's surface. Each enum mirrors the C++ one of the same name.

export enum Kind {
  Null,
  Bits,
  Fixed,
  Bytes,
  View,
  List,
  FixedList,
  Struct,
  SparseUnion,
  DenseUnion,
  Dictionary,
}

export enum Meaning {
  Opaque,
  Signed,
  Unsigned,
  Float,
  Temporal,
  Decimal,
}

export enum DictionaryMode {
  Trim,
  Whole,
  Extend,
}

export enum Rule {
  Single,
  RoundRobin,
  ByColumn,
  Range,
  Portable,
  Cudf26,
  Cudf25,
  Spark,
}

export enum MemoryKind {
  Host,
  Pinned,
  Device,
}

export enum EventType {
  Opened,
  Direct,
  Connected,
  Frame,
  Transferred,
  Failed,
  Closed,
}

/** See native/rows/layout.hpp. */
export interface LayoutSpec {
  readonly kind: Kind;
  readonly meaning: Meaning;
  readonly width: number;
  readonly scale: number;
  readonly ordered: boolean;
  readonly typeCodes: readonly number[];
  readonly name: string;
  readonly children: readonly LayoutSpec[];
}

export interface LayoutHandle {
  readonly handle: 'layout';
}

export interface ProgressHandle {
  readonly handle: 'progress';
}

export interface WatcherHandle {
  readonly handle: 'watcher';
}

export interface LeaseHandle {
  readonly handle: 'lease';
}

/** Bytes that JavaScript cannot see. */
export interface Addressed {
  ptr: bigint;
  byteLength: number;
}

/** Tables for a kernel to read; see flat-inputs.ts. */
export interface FlatInputs {
  words: Float64Array;
  objects: unknown[];
}

export interface NativeKey {
  column: number;
  descending?: boolean;
  nullsFirst?: boolean;
}

/** See native/partition/placement.hpp. */
export interface NativePlacement {
  rule: Rule;
  partitions: number;
  seed: number;
  keys: readonly NativeKey[];
  boundaries?: FlatInputs;
  /** See native/partition/ties.hpp. */
  ties?: Uint32Array;
}

/** See native/partition/partition.hpp, and cuda/partition.hpp beside it. */
export interface JobOptions {
  placement?: NativePlacement;
  together?: boolean;
  keepEmpty?: boolean;
  dictionaries?: DictionaryMode;
  pieceBytes?: number;
  budgetBytes?: number;
  /** On the host, in place of a placement: keys to sort by, or which rows of the only input to take. */
  order?: readonly NativeKey[];
  picks?: Uint32Array;

  /** On a device: three addresses for each layout node, or none. */
  into?: BigUint64Array;
}

export interface Job extends JobOptions {
  threads?: number;
  device?: number;
  layout: LayoutHandle;
  inputs: FlatInputs;
}

/** The memory of a struct of Arrow's C interfaces. */
export type StructAddress = bigint | Uint8Array;

export interface TakenHandle {
  readonly handle: 'taken';
}

/** An ArrowSchema. The metadata is in the interface's encoding, or empty. */
export interface CSchema {
  format: string;
  name: string;
  metadata: Buffer;
  flags: number;
  children: CSchema[];
  dictionary?: CSchema;
}

/** An ArrowArray. */
export interface CArray {
  length: number;
  nullCount: number;
  offset: number;
  buffers: bigint[];
  children: CArray[];
  dictionary?: CArray;
}

export interface Addon {
  readonly ucxVersion: string;
  readonly simd: 'avx2' | 'portable';

  allocate(byteLength: number): number;
  share(block: number): number;
  isShared(block: number): boolean;
  allocateIn(byteLength: number, kind: MemoryKind, device: number | undefined): Promise<number>;
  copy(block: number, kind: MemoryKind, device: number | undefined): Promise<number>;
  expose(block: number): ArrayBuffer;
  release(block: number, exposed?: ArrayBuffer): void;
  /** Frees an ArrayBuffer now. */
  detach(buffer: ArrayBufferLike): void;
  trimPool(): void;
  poolUsage(kind?: MemoryKind, device?: number): {inUse: number; cached: number};

  deviceCount(): Promise<number>;
  openDevice(device: number, settings: {deviceLimit: number; pinnedLimit: number; exact: boolean}): Promise<unknown>;
  /** Rejects if the device has failed. */
  tendDevice(device: number, trimPools: boolean): Promise<unknown>;
  startWatcher(onNews: () => void): WatcherHandle;
  /** False if the block is ready already, and so will not be reported. */
  watchBlock(watcher: WatcherHandle, ticket: number, block: number): boolean;
  /** False if the stream's work so far is done already. */
  watchStream(watcher: WatcherHandle, ticket: number, device: number, stream: bigint): boolean;
  watchEvent(watcher: WatcherHandle, ticket: number, device: number, event: bigint): void;
  /** Two values for each wait that is over: its ticket, and the failure or an empty string. */
  takeWatched(watcher: WatcherHandle): (number | string)[];
  /** Makes the stream wait until the block is ready, and returns the block's address. */
  gateStream(block: number, stream: bigint): bigint;
  /** Keeps the block's memory from reuse until the stream's work so far is done. */
  holdBehind(block: number, stream: bigint): void;
  createLease(): LeaseHandle;
  leaseSlab(lease: LeaseHandle, block: number): void;
  endLease(lease: LeaseHandle): void;

  createLayout(spec: LayoutSpec): LayoutHandle;
  /** Gives the rows taken from the last input, then for each piece its partition, block, size and header. */
  pack(job: Job): Promise<Float64Array>;
  packNow(job: Job): Float64Array;
  /** Validates the inputs, and tells whether their rows follow the job's `order`, one input after the other. */
  isSorted(job: Job): Promise<boolean>;
  /** The inputs have passed isSorted(). Gives a count for each, then `last`; see native/partition/sort.hpp. */
  cutForMerge(job: Job, targetRows: number): Float64Array;
  /** The first and the count of the rows that equal `row`, in an input that we have sorted. */
  findEqualRows(job: Job, row: number): Float64Array;
  checkHeader(layout: LayoutHandle, header: Float64Array, block: number): void;

  /** Writes host blocks and bytes one after another, and gives their checksums. */
  writeExtents(file: number, offset: number, parts: readonly (number | Uint8Array)[]): Promise<Uint32Array>;
  /** Gives a host block. */
  readExtent(file: number, offset: number, byteLength: number, checksum: number): Promise<number>;
  discardExtent(file: number, offset: number, byteLength: number): Promise<void>;

  blockAddress(block: number): bigint;
  /** The export holds references of its own to `blocks`, and its offsets are 0. */
  writeCStructs(
    array: StructAddress,
    schema: StructAddress,
    contents: {array: CArray; schema: CSchema; blocks: number[]},
  ): void;
  /** Moves both structs, or neither. */
  takeCStructs(array: StructAddress, schema: StructAddress): TakenHandle;
  describeCStructs(taken: TakenHandle): {array: CArray; schema: CSchema; deviceType: number; deviceId: number};
  /** Only for CUDA's device types. 0n if there is none. */
  cudaEventOf(taken: TakenHandle): bigint;
  releaseCStructs(taken: TakenHandle): void;
  /** The bytes of all the ranges, one after another, from a device or else the host. */
  readRanges(ranges: readonly Addressed[], device: number | undefined): Promise<Buffer>;

  startProgress(onEvents: () => void): ProgressHandle;
  stopProgress(progress: ProgressHandle): void;
  /** Three values for each event: its type, its link, and its transfer or its bytes. */
  takeEvents(progress: ProgressHandle): (number | Buffer)[];
  openLink(progress: ProgressHandle, link: number, settings: Record<string, string>, device: number | undefined): void;
  connectLink(progress: ProgressHandle, link: number, address: Uint8Array): void;
  closeLink(progress: ProgressHandle, link: number): void;
  /** Writes a zero byte to the socket with this descriptor, and keeps it open, until it is stopped. */
  startHeartbeat(progress: ProgressHandle, heartbeat: number, descriptor: number, interval: number): void;
  stopHeartbeat(progress: ProgressHandle, heartbeat: number): void;
  sendFrame(progress: ProgressHandle, link: number, frame: Uint8Array): void;
  sendBody(progress: ProgressHandle, link: number, transfer: number, stream: number, seq: number, block: number): void;
  receiveBody(
    progress: ProgressHandle,
    link: number,
    transfer: number,
    stream: number,
    seq: number,
    block: number,
  ): void;
  cancelReceive(progress: ProgressHandle, link: number, transfer: number): void;
}
