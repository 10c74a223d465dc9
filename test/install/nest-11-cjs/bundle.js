// Usage: node bundle.js <folder>. Bundles the built app with all of its packages.
const webpack = require('webpack');

/** What Nest itself loads only if it is installed. */
const OPTIONAL_FOR_NEST = /^(@nestjs\/(microservices|platform-|websockets)|class-)/;

const config = {
  mode: 'none',
  target: 'node',
  entry: './dist/main.js',
  output: { path: process.argv[2] },
  plugins: [new webpack.IgnorePlugin({ resourceRegExp: OPTIONAL_FOR_NEST })],
};
webpack(config, (error, stats) => {
  if (error || stats.hasErrors()) throw error ?? new Error(stats.toString('errors-only'));
});
