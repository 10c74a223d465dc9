export * as library from './library.cjs';
export * as keyspace from 'nestjs-keyspace-notifications';
