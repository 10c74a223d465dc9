// Loads the package and starts nothing, so that several processes can then boot at one moment.
import './module.js';

export const start = () => ({});
