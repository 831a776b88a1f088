/** NFC, in linear time. */
export function nfc(text: string): string {
  // Sorting a run of combining marks is quadratic, so a joiner breaks absurd runs, as in UAX #15's stream-safe format.
  return text.replace(/\p{M}{30}(?=\p{M})/gu, "$&\u034f").normalize("NFC");
}
