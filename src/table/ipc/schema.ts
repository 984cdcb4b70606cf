import {isUtf8} from 'node:buffer';
import {Schema} from 'apache-arrow';
import {Endianness} from 'apache-arrow/fb/endianness';
import type {Field as FieldTable} from 'apache-arrow/fb/field';
import {Message as MessageTable} from 'apache-arrow/fb/message';
import {MessageHeader} from 'apache-arrow/fb/message-header';
import {Schema as SchemaTable} from 'apache-arrow/fb/schema';
import {Type} from 'apache-arrow/fb/type';
import {type ByteBuffer, Encoding} from 'flatbuffers';
import {failure, quote} from '../../errors.js';
import {MAX_DEPTH, pathOf, requireFieldCount} from '../own-types.js';
import {Shape} from '../shape.js';
import {decoding, itemsOf} from './flatbuffers.js';
import {corrupt} from './source.js';

/** The types that apache-arrow has no class for, by their number in the format. */
const MISSING_TYPES = new Map([
  [22, 'run-end encoded'],
  [25, 'a list view'],
  [26, 'a large list view'],
]);

export interface DecodedSchema {
  shape: Shape;
  /** With the dictionary ids that the data uses, which fields may share. */
  original: Schema;
}

/** apache-arrow's decoder, after a check for what it would misread or choke on. */
export function decodeSchema(buffer: ByteBuffer, table: SchemaTable): DecodedSchema {
  const fields = itemsOf(buffer, table.fieldsLength(), (i) => table.fields(i));
  if (table.endianness() !== Endianness.Little) {
    const name = fields.length > 0 ? `field ${quote(fields[0].name() ?? '')}` : 'the table';
    throw failure('UNSUPPORTED', `${name} is big-endian, as is all of this data; rewrite it with pyarrow`);
  }

  // Fields may point at each other, so a small message can describe an enormous tree.
  let budget = buffer.capacity();
  let count = 0;
  const checkMetadata = (owner: SchemaTable | FieldTable, name: string): void => {
    for (const entry of itemsOf(buffer, owner.customMetadataLength(), (i) => owner.customMetadata(i))) {
      if (--budget < 0) throw corrupt('has a damaged schema');
      const texts = [entry.key(Encoding.UTF8_BYTES), entry.value(Encoding.UTF8_BYTES)] as (Uint8Array | null)[];
      if (texts.some((text) => text && !isUtf8(text)))
        throw failure('UNSUPPORTED', `${name} has metadata that is not UTF-8`);
    }
  };
  const checkField = (field: FieldTable, parent: string, depth: number): void => {
    if (--budget < 0) throw corrupt('has a damaged schema');
    requireFieldCount(++count);
    const path = pathOf(parent, field.name());
    const name = `field ${quote(path)}`;
    if (depth > MAX_DEPTH) throw failure('LIMIT_EXCEEDED', `${name} is nested more than ${MAX_DEPTH} deep`);
    if (field.typeType() === Type.NONE) throw corrupt(`gives no type for ${name}`);
    const missing = MISSING_TYPES.get(field.typeType());
    if (missing) throw failure('UNSUPPORTED', `${name} is ${missing}, which apache-arrow cannot represent`);
    checkMetadata(field, name);
    for (const child of itemsOf(buffer, field.childrenLength(), (i) => field.children(i)))
      checkField(child, path, depth + 1);
  };
  checkMetadata(table, 'the schema');
  for (const field of fields) checkField(field, '', 1);
  const original = Schema.decode(table);
  return {shape: Shape.of(original), original};
}

/** Reads the flatbuffer of a schema message. */
export function decodeSchemaMessage(metadata: Uint8Array): DecodedSchema {
  return decoding(metadata, (buffer) => {
    const message = MessageTable.getRootAsMessage(buffer);
    if (message.headerType() !== MessageHeader.Schema) throw corrupt('does not start with a schema');
    return decodeSchema(buffer, message.header(new SchemaTable()) as SchemaTable);
  });
}
