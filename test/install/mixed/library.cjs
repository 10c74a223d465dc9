// A library as `tsc` compiles it to CommonJS: its constructor's types are the classes it requires.
require('reflect-metadata');
const keyspace = require('nestjs-keyspace-notifications');

class Library {
  constructor(...services) {
    this.services = services;
  }
}
const { ExpiringKeys, DurableGroups, KeyspaceSubscriber, KeyspaceHealth } = keyspace;
const types = [ExpiringKeys, DurableGroups, KeyspaceSubscriber, KeyspaceHealth];
Reflect.defineMetadata('design:paramtypes', types, Library);

exports.Library = Library;
exports.KeyspaceError = keyspace.KeyspaceError;
