// Keeps one comment on the pull request for each eval file, through GitHub's REST API.
import { readFileSync } from "node:fs";
import { sha256Hex } from "../../src/core/digest.ts";

/** GitHub refuses a comment of over 65,536 characters. */
const MAX_LENGTH = 65_000;
const PAGE_SIZE = 100;
const TIMEOUT_MS = 30_000;

interface Comment {
  id: number;
  body?: string;
  user?: { login: string; type: string } | null;
}

/** Does nothing in a job that no pull request started. */
export async function keepComment(token: string, evalFile: string, markdown: string): Promise<void> {
  const { GITHUB_API_URL = "https://api.github.com", GITHUB_REPOSITORY, GITHUB_EVENT_PATH } = process.env;
  const pull = GITHUB_EVENT_PATH && JSON.parse(readFileSync(GITHUB_EVENT_PATH, "utf8")).pull_request?.number;
  if (!pull) return;

  async function call<T>(method: string, path: string, body?: object): Promise<T> {
    const response = await fetch(GITHUB_API_URL + path, {
      method,
      headers: {
        authorization: `Bearer ${token}`,
        accept: "application/vnd.github+json",
        "content-type": "application/json",
      },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (!response.ok) throw new Error(`GitHub answered ${response.status}. The token needs pull-requests: write.`);
    return response.json() as Promise<T>;
  }

  const issues = `/repos/${GITHUB_REPOSITORY}/issues`;
  const marker = `<!-- assay-gate ${sha256Hex(evalFile).slice(0, 16)} -->\n`;
  const body =
    marker +
    (markdown.length > MAX_LENGTH ? `${markdown.slice(0, MAX_LENGTH)}\n\nThe job's summary has the rest.` : markdown);
  // Anyone can write the marker, and could edit their comment afterwards. A job's own token is no user, but a bot.
  const self = await call<{ login?: string }>("GET", "/user").catch(() => undefined);
  const isOurs = ({ body, user }: Comment) =>
    body?.startsWith(marker) && (self?.login ? user?.login === self.login : user?.type !== "User");

  for (let page = 1; ; page++) {
    const comments = await call<Comment[]>("GET", `${issues}/${pull}/comments?per_page=${PAGE_SIZE}&page=${page}`);
    const ours = comments.find(isOurs);
    if (ours) return call("PATCH", `${issues}/comments/${ours.id}`, { body });
    if (comments.length < PAGE_SIZE) return call("POST", `${issues}/${pull}/comments`, { body });
  }
}
