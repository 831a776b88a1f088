import { Link } from "wouter";
import type { Criterion, Log } from "../../client/index.ts";
import { finalAnswer } from "../../core/answers/final-answer.ts";
import { useGet } from "../data.ts";
import { LabelQueue } from "../labelling/label-queue.tsx";
import { LABELS_PATH } from "../labelling/unsaved-labels.tsx";
import type { Item } from "../labelling/use-queue.ts";
import { useSession } from "../session/session.ts";
import { count } from "../ui/format.ts";
import { Empty, Page } from "../ui/layout.tsx";
import { NeedsScope } from "../ui/status.tsx";

export function LabelPage({ id, second_opinion = false }: { id: string; second_opinion?: boolean }) {
  const { api, can } = useSession();
  const { data: judge } = useGet("/v1/criteria/{id}", can("evals:read") ? { params: { id } } : null);
  const counts = useLabelCounts(id);
  async function draw(limit: number, signal: AbortSignal) {
    const request = { params: { id }, query: { limit, second_opinion }, signal };
    const { data: logs, criterion } = await api.get("/v1/criteria/{id}/labels/next", request);
    return logs.map((log) => itemOf(log, criterion));
  }
  return (
    <Page
      title={second_opinion ? "Give a second opinion" : "Label answers"}
      back={can("evals:read") ? [judge?.name ?? "Judge", `/judges/${id}`] : undefined}
      about={
        second_opinion
          ? "Others have labelled these. You see neither their labels nor the judge's verdict."
          : "They come in random order, without the judge's verdict, so that your labels can measure it."
      }
    >
      <NeedsScope scope="label" what="the labelling queue">
        <LabelQueue
          target={{ kind: "judge", id }}
          draw={draw}
          total={counts && `In all: ${counts}.`}
          end={({ unsavedCount }) =>
            judge && !second_opinion ? (
              <NoLogs judge={judge} unsavedCount={unsavedCount} />
            ) : (
              <Empty title="Nothing is left to label">You can come back to this page for more.</Empty>
            )
          }
        />
      </NeedsScope>
    </Page>
  );
}

/** A log as a judge is shown it: the prompt, the tools on offer, and the final answer without its reasoning. */
export function itemOf({ request_id, messages, tools, response, finish_reason }: Log, criterion: string | null): Item {
  const prompt = messages ?? [];
  const answer =
    response &&
    finalAnswer({ message: response, finish_reason }, { hasTools: Boolean(tools?.length), stored: true, prompt });
  return {
    ...{ item_id: request_id, criterion, prompt, tools: tools ?? undefined },
    ...{ answer: answer?.text, isCutOff: answer?.truncated },
  };
}

function NoLogs({ judge: { id, population }, unsavedCount }: { judge: Criterion; unsavedCount: number }) {
  const tally = useLabelTally(id);
  const isLogging = useSession().workspace.request_logging;
  const remedy = (
    <>
      {population && ` tagged ${population}`},{" "}
      {!isLogging && (
        <>
          <Link href="/settings/logging">turn on logging</Link> and{" "}
        </>
      )}
      send traffic through the gateway, or import logs.
    </>
  );
  if (tally && tally.pass + tally.fail + unsavedCount === 0) {
    return (
      <Empty title="No logged answers to label">
        For answers{remedy} Or <Link href="/datasets">upload a dataset</Link>, start a run with this judge, and choose
        Check the judge on its report.
      </Empty>
    );
  }
  return (
    <Empty title="Nothing is left to label">
      <Link href={`/judges/${id}`}>Go back and calibrate the judge</Link>. For more answers{remedy}
    </Empty>
  );
}

/** A judge's current labels by verdict. Undefined until they are known, and for a key that may not read them. */
export function useLabelTally(id: string) {
  const request = useSession().can("content:read") ? { params: { id }, query: { limit: 1 } } : null;
  return useGet(LABELS_PATH, request).data?.counts;
}

/** The same in words. */
export function useLabelCounts(id: string): string | undefined {
  const counts = useLabelTally(id);
  return counts && `${count(counts.pass)} pass, ${count(counts.fail)} fail`;
}
