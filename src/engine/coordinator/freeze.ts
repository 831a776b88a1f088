import { canonicalJson } from "../../core/digest.ts";
import { ownGate } from "../../core/gate/decide.ts";
import { type Claim, contentDigest, LineageHasher } from "../../core/proof/claim.ts";
import { Tally } from "../../core/results/tally.ts";
import type { Tenant } from "../../platform/tenant.ts";
import { assembleContent, assembleLineage } from "../assemble.ts";
import type { Plan } from "../plan.ts";
import { RunFiles } from "../run-files.ts";
import type { Ledger } from "./ledger.ts";

/** Well inside the subrequests that one invocation may make. */
const READS_PER_PASS = 5000;

/**
 * Stores the content that the run keeps, by block, and notes its digests. False means that another pass is needed.
 * A crash between the two leaves a chunk that the next pass writes again.
 */
export async function freezeContent(tenant: Tenant, plan: Plan, ledger: Ledger): Promise<boolean> {
  if (!plan.run.content_kept) return true;
  const files = new RunFiles(tenant, plan.run);
  let reads = 0;
  for (const block of plan.blocks.keys()) {
    if (ledger.contentDigests(block)) continue;
    if (reads > READS_PER_PASS) return false;
    const outcomes = ledger.outcomes(block);
    reads += 1 + new Set(outcomes.map(({ report }) => report)).size;
    const contents = await assembleContent(files, plan, block, outcomes);
    await files.write(files.content(block), contents.map((content) => JSON.stringify(content)).join("\n"));
    ledger.setContentDigests(block, contents.map(contentDigest));
  }
  return true;
}

/** Stores the lineage, computes the results from it, and stores the claim that commits to both. */
export async function freezeClaim(tenant: Tenant, plan: Plan, ledger: Ledger, finished_at: string): Promise<Claim> {
  const { run } = plan;
  const files = new RunFiles(tenant, run);
  const tally = new Tally(run);
  const hasher = new LineageHasher();
  for (const block of plan.blocks.keys()) {
    const digests = ledger.contentDigests(block);
    const lines = assembleLineage(plan, block, ledger.outcomes(block)).map((entry, offset) => {
      entry.content_digest = digests?.[offset] ?? null;
      tally.add(entry);
      return hasher.add(entry);
    });
    await files.write(files.lineage(block), lines.join("\n"));
  }
  const results = tally.results();
  const claim = { run, finished_at, results, gate: ownGate(run, results), lineage_digest: hasher.digest() };
  await files.write(files.claim, canonicalJson(claim));
  return claim;
}
