const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d+))?(?:e([+-]?\d+))?$/i;

/** One spelling for each decimal value, whatever its number of digits: `8`, `8.0` and `0.8e1` agree. Null if no number. */
export function canonicalDecimal(text: string): string | null {
  const match = DECIMAL.exec(text);
  if (!match) return null;
  const [, sign, whole = "", fraction = "", exponent = "0"] = match;
  const digits = whole + fraction;
  const first = digits.search(/[1-9]/);
  if (first < 0) return "0";
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return `${sign === "-" ? "-" : ""}.${digits.slice(first, end)}e${Number(exponent) + whole.length - first}`;
}

/** Undefined if the text is not JSON. */
export function parseJson(text: string, reviver?: Parameters<typeof JSON.parse>[1]): unknown {
  try {
    return JSON.parse(text, reviver);
  } catch {
    return undefined;
  }
}

/** As `parseJson`, but a number that a double would round, such as a long id, keeps its digits as a `JSON.rawJSON`. */
export function parseJsonExactly(text: string): unknown {
  return parseJson(text, (_key, value, context?: { source?: string }) => {
    const source = context?.source;
    if (typeof value !== "number" || source === undefined || source === String(value)) return value;
    return canonicalDecimal(source) === canonicalDecimal(String(value)) ? value : JSON.rawJSON(source);
  });
}

export function isJsonObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
}

/** NFC, in linear time. */
export function nfc(text: string): string {
  if (!/[\u0300-\uffff]/.test(text)) return text;
  // Sorting a run of combining marks is quadratic, so a joiner breaks absurd runs, as in UAX #15's stream-safe format.
  return text.replace(/\p{M}{30}(?=\p{M})/gu, "$&\u034f").normalize("NFC");
}
