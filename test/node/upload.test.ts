import { once } from "node:events";
import { connect } from "node:net";
import { expect, test } from "vitest";
import { testServer } from "./support.ts";

const MB = 2 ** 20;

/** Like many clients, it reads the reply only when it has sent all that it has. */
async function upload({ url, adminKey }, body, declaredLength = body.length) {
  const { hostname, port, host } = new URL(url);
  const socket = connect(Number(port), hostname);
  const head = [
    "POST /v1/evals/datasets HTTP/1.1",
    `Host: ${host}`,
    `Authorization: Bearer ${adminKey}`,
    "Content-Type: multipart/form-data; boundary=B",
    `Content-Length: ${declaredLength}`,
  ];
  socket.write(`${head.join("\r\n")}\r\n\r\n${body}`);
  await once(socket, "drain");
  const [reply] = await once(socket, "data");
  socket.destroy();
  return String(reply);
}

test("a refusal reaches a client that is still sending, or that has stalled", async () => {
  const server = await testServer();
  const file = '{"input": 1}\n'.repeat(3 * MB);
  const form = `--B\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n${file}\r\n--B--`;
  expect(await upload(server, form)).toMatch(/^HTTP\/1.1 400/);
  expect(await upload(server, form, 200 * MB)).toMatch(/^HTTP\/1.1 413/);
});
