export default {
  testEnvironment: 'node',
  roots: ['<rootDir>/test', '<rootDir>/sample'],
  testMatch: ['**/*.test.ts'],
  setupFilesAfterEnv: ['<rootDir>/test/support/jest-hooks.js'],
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: {
    '^(\\.{1,2}/.*)\\.js$': '$1',
    // The matrix runs some tests on the oldest ioredis that the package accepts.
    ...(process.env.IOREDIS && { '^ioredis$': process.env.IOREDIS }),
  },
  // `isolatedModules` in the tsconfig makes ts-jest transpile without checking types.
  transform: {
    '^.+\\.ts$': ['ts-jest', { useESM: true, tsconfig: '<rootDir>/test/tsconfig.json' }],
  },
  // Tests mostly wait, but their servers need processor time too, or expiries come late.
  maxWorkers: 3,
  // Jest keeps each file's modules, so a worker would grow until its heap is full.
  workerIdleMemoryLimit: '1GB',
  // A busy machine needs more than the default 500 ms to end it.
  workerGracefulExitTimeout: 10_000,
  testTimeout: 60_000,
};
