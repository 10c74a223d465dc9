export * as keyspace from 'nestjs-keyspace-notifications';
export * as library from './library.cjs';
