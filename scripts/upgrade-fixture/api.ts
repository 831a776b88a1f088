import assert from "node:assert/strict";

/** The members of 0.1.0's replies that the recording reads. */
export interface Reply {
  id: string;
  status: string;
  secret: string;
  trust: string;
  calibration_run_id: string;
  data: Reply[];
}

/** Calls 0.1.0 with one key. Today's client is not used, because it follows today's API. */
export class Api {
  readonly url: string;
  readonly key: string;

  constructor(url: string, key: string) {
    this.url = url;
    this.key = key;
  }

  request(method: string, path: string, body?: object): Promise<Response> {
    return fetch(this.url + path, {
      method,
      headers: { authorization: `Bearer ${this.key}` },
      body: body instanceof FormData ? body : JSON.stringify(body),
    });
  }

  async send(method: string, path: string, body?: object): Promise<Reply> {
    const response = await this.request(method, path, body);
    const text = await response.text();
    assert(response.ok, `${method} ${path}: ${text}`);
    return JSON.parse(text || "{}");
  }

  get(path: string): Promise<Reply> {
    return this.send("GET", path);
  }

  post(path: string, body?: object): Promise<Reply> {
    return this.send("POST", path, body);
  }

  upload(id: string, cases: object[], tag?: string): Promise<Reply> {
    const form = new FormData();
    form.set("id", id);
    if (tag) form.set("tag", tag);
    form.set("file", new File([cases.map((row) => JSON.stringify(row)).join("\n")], `${id}.jsonl`));
    return this.post("/v1/evals/datasets", form);
  }
}
