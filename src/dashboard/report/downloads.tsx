import type { Run } from "../../client/index.ts";
import { useGet } from "../data.ts";
import { useSession } from "../session/session.ts";
import { DownloadButton } from "../ui/buttons.tsx";

export function Downloads({ run }: { run: Run }) {
  const { api } = useSession();
  const whyNoContent = useWhyNoContent(run);
  const disabledReason = whyNoContent || (run.content === "partly_erased" && "Some of its transcripts were erased.");
  const evidence = (with_content: boolean) => () =>
    api.raw("get", "/v1/evals/{id}/evidence", { params: { id: run.id }, query: { with_content } });
  const csv = () =>
    api.raw("get", "/v1/evals/{id}/samples", {
      params: { id: run.id },
      query: { format: "csv", with_content: !whyNoContent },
    });
  return (
    <>
      <DownloadButton filename={`${run.id}.csv`} fetchFile={csv}>
        {whyNoContent ? "CSV without text" : "CSV"}
      </DownloadButton>
      <DownloadButton filename={`${run.id}.evidence.json`} fetchFile={evidence(false)}>
        Evidence
      </DownloadButton>
      <DownloadButton
        filename={`${run.id}.evidence-with-transcripts.json`}
        fetchFile={evidence(true)}
        disabledReason={disabledReason}
      >
        Evidence with transcripts
      </DownloadButton>
      {run.suite && <PdfButton runId={run.id} />}
    </>
  );
}

/** A run has one report. Making it takes `evals:write`, and reading it does not. */
export function PdfButton({ runId }: { runId: string }) {
  const { api } = useSession();
  const reports = useGet("/v1/evals/reports", { query: { run_id: runId } });
  const existing = reports.data?.data[0];
  async function fetchPdf() {
    const { id } = existing ?? (await api.post("/v1/evals/runs/{id}/report", { params: { id: runId } }));
    return api.raw("get", "/v1/evals/reports/{id}", { params: { id }, query: { format: "pdf" } });
  }
  return (
    <DownloadButton
      filename={`${runId}.report.pdf`}
      fetchFile={fetchPdf}
      scope={existing ? "evals:read" : "evals:write"}
    >
      PDF report
    </DownloadButton>
  );
}

/** Why this key cannot have the run's prompts and answers, or false if it can. */
export function useWhyNoContent({ content, content_kept, status }: Run): string | false {
  const { can, workspace } = useSession();
  if (!can("content:read")) return "Prompts and answers need a key with the scope content:read.";
  if (content === "erased") return "This run's prompts and answers were erased.";
  if (!content_kept && status !== "RUNNING")
    return "This run did not keep its prompts and answers, as logging was off when it started.";
  return !workspace.request_logging && "Prompts and answers are shown only while logging is on.";
}
