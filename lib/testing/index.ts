export {
  type EmitOptions,
  type ExpireOptions,
  KeyspaceTester,
  type KeyspaceTesterOptions,
  type StoredKey,
} from './keyspace-tester.js';
