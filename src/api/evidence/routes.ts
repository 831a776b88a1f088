import { z } from "zod";
import { Bundle, RUN_EVIDENCE } from "../../core/proof/bundle.ts";
import { loadUncheckedRun } from "../../engine/run-row.ts";
import { Certificate } from "../criteria/schema.ts";
import { RunSample } from "../evals/schema.ts";
import { route } from "../http/route.ts";
import { EvidenceQuery, evidenceResponse } from "./export.ts";

export const Evidence = Bundle.extend({
  object: z.literal(RUN_EVIDENCE),
  instrument: Bundle.shape.instrument.extend({
    certificate: Certificate.nullable().describe("The criterion as it stands at the export."),
  }),
  samples: Bundle.shape.samples.extend({ lineage: z.array(RunSample.extend({ salt: z.string().optional() })) }),
}).meta({ id: "Evidence" });

export const evidenceRoutes = [
  route(
    {
      method: "get",
      path: "/v1/evals/{id}/evidence",
      summary: "Export a finished run's evidence",
      scope: "evals:read",
      query: EvidenceQuery,
      response: Evidence,
    },
    async ({ caller, params, query }) => evidenceResponse(caller, await loadUncheckedRun(caller, params.id), query),
  ),
];
