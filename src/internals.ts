// What the tests and the benchmarks reach for besides the public API. It is not in the package.
export {adviseOnTransports} from './cli/doctor/findings.js';
export {cSchemaOf} from './interop/c-data/schema.js';
export {addon, remedyFor} from './native/addon.js';
export {collectAll} from './native/collector.js';
export {Device} from './native/device.js';
export {MemoryKind} from './native/types.js';
export {sliceOfDeviceTable} from './table/device-table.js';
export {AS_SLICE} from './table/inputs.js';
export {encodeSchema} from './table/ipc/encode.js';
export {readIpc} from './table/ipc/read.js';
export {bytesSource} from './table/ipc/source.js';
export {Shape} from './table/shape.js';
export {directFrom} from './transport/direct-trial.js';
export {FrameReader, FrameWriter} from './transport/framing.js';
export {hostIdentity} from './transport/host.js';
export {recordHeader, RecordKind, RecordReader} from './transport/tls-records.js';
export {ucxSettings} from './transport/ucx-settings.js';
export {Deferred} from './util/async.js';
