import { expect, test } from "vitest";
import { client, expectError } from "../support/api.ts";

const visitor = client(undefined);

test.each(["/", "/docs"])("%s needs no key, and links only to files of its own", async (path) => {
  const { status, headers, text } = await visitor.get(path);
  expect(status).toBe(200);
  expect(headers.get("content-type")).toMatch(/^text\/html/);
  expect(text).not.toMatch(/(src|href)="(https?:)?\/\//);

  for (const asset of text.match(/\/assets\/[^"]+/g)) {
    const file = await visitor.get(asset);
    expect(file.status, asset).toBe(200);
    expect(file.headers.get("content-type")).toMatch(/^(text\/javascript|text\/css|image\/svg)/);
    expect(file.headers.get("cache-control")).toContain("immutable");
  }
});

test("each page has a policy with a nonce of its own, which admits no script", async () => {
  const [first, second] = [await visitor.get("/docs"), await visitor.get("/docs")];
  const policy = first.headers.get("content-security-policy");
  const [, nonce] = policy.match(/style-src 'self' 'nonce-([\w-]+)';/);
  expect(policy).toContain("default-src 'none'; script-src 'self';");
  expect(first.text).toContain(nonce);
  expect(second.text).not.toContain(nonce);
  expect(policy).not.toContain("unsafe");
  expect((await visitor.get("/")).headers.get("content-security-policy")).not.toContain("unsafe");
});

test.each(["/assets/missing.js", "/assets/..%2Findex.html", "/assets/", "/index.html", "/v1/nothing"])(
  "%s is the API's own 404",
  async (path) => expectError(await visitor.get(path), 404, /^not_found/),
);
