// The global is a getter, which every event would pay for.
import { Buffer } from 'node:buffer';

/** Any bytes, one per character. Unlike a Buffer, it can key a Map and pins no socket chunk. */
export type Bytes = string;

const NON_ASCII = /[\x80-\uffff]/;
/** Up to this length, a loop copies faster than a call into Node's native code. */
const SHORT_KEY = 64;

export function toBytes(source: string | Buffer): Bytes {
  if (typeof source !== 'string') return source.toString('latin1');
  return NON_ASCII.test(source) ? Buffer.from(source).toString('latin1') : source;
}

/** Not from Node's pool, of which a waiting event would pin 8 KB. */
export function toBuffer(bytes: Bytes): Buffer {
  const buffer = Buffer.alloc(bytes.length);
  if (bytes.length > SHORT_KEY) buffer.write(bytes, 'latin1');
  else for (let at = 0; at < bytes.length; at++) buffer[at] = bytes.charCodeAt(at);
  return buffer;
}

export function toText(bytes: Bytes): string {
  return NON_ASCII.test(bytes) ? toBuffer(bytes).toString() : bytes;
}

/** 32 bits, of which the high ones depend on every byte. */
export function hashOf(bytes: Bytes): number {
  let hash = 0;
  for (let at = 0; at < bytes.length; at++)
    hash = Math.imul(hash ^ bytes.charCodeAt(at), 0x9e3779b1);
  return hash >>> 0;
}

/** ioredis writes strings as UTF-8, and much faster than Buffers. */
export function toArgument(bytes: Bytes): string | Buffer {
  return NON_ASCII.test(bytes) ? toBuffer(bytes) : bytes;
}
