/**
 * Ends as the CLI does after a mistake.
 *
 * @param {string} message
 * @returns {never}
 */
export function fail(message) {
  console.error(`error: ${message}`);
  process.exit(2);
}
