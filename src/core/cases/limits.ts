export const MAX_CASES = 100_000;
export const MAX_CASE_BYTES = 1024 * 1024;
export const MAX_CASE_DEPTH = 64;
export const MAX_CASE_ID_LENGTH = 200;
/** This and the next are the size of an Excel sheet, all of which an export may hold. */
export const MAX_COLUMNS = 2 ** 14;
export const MAX_EMPTY_ROWS = 2 ** 20;
/** Reading stops after this many faulty lines. */
export const MAX_FAULTS = 20;
/** The most names of variables, or of ignored fields, that an upload reports. */
export const MAX_REPORTED_NAMES = 100;
