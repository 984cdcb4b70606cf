import {FrameWriter} from '../../../dist/internals.js';

/** Records the fields of every message that this process sends, until the test ends. For serial tests. */
export function recordMessages(t) {
  const messages = [];
  const {write} = FrameWriter.prototype;
  FrameWriter.prototype.write = function (fields, payload) {
    messages.push(fields);
    write.call(this, fields, payload);
  };
  t.teardown(() => (FrameWriter.prototype.write = write));
  return {
    ofType: (type) => messages.filter((fields) => fields.type === type),
    clear: () => void messages.splice(0),
  };
}
