import { expect, it } from "vitest";
import {
  NoteSigner,
  openCheckpoint,
  openNote,
  parseVerifierKey,
  signCheckpoint,
} from "../../../src/core/proof/note.ts";
import { jcsDigest, noteLines } from "../../support/rfc.ts";

const signer = new NoteSigner("assay/ws_a", Buffer.alloc(32, 1));
const witness = new NoteSigner("witness", Buffer.alloc(32, 2));
const keys = [parseVerifierKey(signer.verifierKey)];
const head = { size: 12, root: jcsDigest("root") };
const checkpoint = signCheckpoint(signer, head);

it("writes a checkpoint that a second reader of the format accepts", async () => {
  const root = Buffer.from(head.root, "hex").toString("base64");
  expect(await noteLines(checkpoint, signer.verifierKey)).toEqual(["assay/ws_a", "12", root]);
  expect(openCheckpoint(checkpoint, keys)).toEqual({ origin: "assay/ws_a", ...head });
});

it("rejects a change to any character of a checkpoint", () => {
  for (let at = 0; at < checkpoint.length; at++) {
    const next = String.fromCharCode(checkpoint.charCodeAt(at) + 1);
    for (const replacement of ["", next, `${checkpoint[at]} `]) {
      const changed = checkpoint.slice(0, at) + replacement + checkpoint.slice(at + 1);
      expect(openCheckpoint(changed, keys).fault, JSON.stringify(changed)).toBeDefined();
    }
  }
});

it("ignores a witness's signature, and needs one from a trusted key", () => {
  const witnessed = witness.sign(checkpoint.split("\n").slice(0, 3));
  expect(openCheckpoint(checkpoint + witnessed.split("\n\n")[1], keys)).toMatchObject(head);
  expect(openNote(witnessed, keys).fault).toMatch(/signed by witness\+[0-9a-f]{8}, which is not among the trusted/);
});

it("does not take one workspace's checkpoint for another's, although they share a key pair", () => {
  const sibling = new NoteSigner("assay/ws_b", Buffer.alloc(32, 1));
  const renamed = sibling.sign(checkpoint.split("\n").slice(0, 3));
  expect(openCheckpoint(renamed, [parseVerifierKey(sibling.verifierKey)]).fault).toMatch(
    /belongs to the log assay\/ws_a/,
  );
});

it.each([["012"], ["-1"], ["1e3"], [""]])("refuses the signed size %j", (size) => {
  const note = signer.sign(checkpoint.split("\n").slice(0, 3).with(1, size));
  expect(openCheckpoint(note, keys).fault).toBe("is not a checkpoint");
});

it("explains a malformed key without repeating it", () => {
  for (const text of ["", "assay_sk_secret", signer.verifierKey.slice(0, -4), `${signer.verifierKey} `]) {
    expect(() => parseVerifierKey(text)).toThrow(/^A key is not an Ed25519 verifier key of the form NAME\+ID\+KEY/);
  }
  expect(() => parseVerifierKey(signer.verifierKey.replace("ws_a", "ws_b"))).toThrow(/is damaged/);
});
