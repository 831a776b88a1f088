import { hash } from "node:crypto";
import canonicalize from "canonicalize";

const utf8 = new TextEncoder();

/** RFC 8785. */
export function canonicalJson(value: unknown): string {
  return canonicalize(value) ?? "null";
}

export function sha256Hex(data: string | Uint8Array): string {
  // workerd's own conversion of a string copies it twice.
  return hash("sha256", typeof data === "string" ? utf8.encode(data) : data, "hex");
}

/** The hex SHA-256 of a value's RFC 8785 form. */
export function digestOf(value: unknown): string {
  return sha256Hex(canonicalJson(value));
}
