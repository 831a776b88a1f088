import { env } from "cloudflare:workers";

/** The text of every object that a workspace has in the buckets, but for checkpoints, which come on a timer. */
export async function storedText(workspaceId, buckets = [env.CONTENT_GLOBAL, env.CONTENT_EU, env.CONTENT_US]) {
  let text = "";
  for (const bucket of buckets) {
    const { objects } = await bucket.list({ prefix: `${workspaceId}/` });
    const content = objects.filter(({ key }) => !key.includes("/audit/checkpoints/"));
    for (const { key } of content) text += (await (await bucket.get(key))?.text()) ?? "";
  }
  return text;
}
