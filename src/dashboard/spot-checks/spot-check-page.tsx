import { Button, CopyButton, Stack, Text, Tooltip } from "@mantine/core";
import { skipToken, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { SpotCheck } from "../../client/index.ts";
import { pollInterval, useGet, usePages } from "../data.ts";
import { LabelQueue } from "../labelling/label-queue.tsx";
import { progressKey } from "../labelling/unsaved-labels.tsx";
import { UNDO_SECONDS } from "../labelling/use-queue.ts";
import { Decision } from "../report/decision.tsx";
import { runTitle } from "../report/wording.ts";
import { useProjectOf, useSession } from "../session/session.ts";
import { armName, count } from "../ui/format.ts";
import { Empty, Page, Section } from "../ui/layout.tsx";
import { Loaded, Paged } from "../ui/loaded.tsx";
import { NeedsScope } from "../ui/status.tsx";
import { Passage } from "../ui/transcript.tsx";
import { CheckTheJudge } from "./check-the-judge.tsx";

/** The queue while a spot check is open, and then what it found. A key that may only label sees only the queue. */
export function SpotCheckPage({ id }: { id: string }) {
  const mayRead = useSession().can("evals:read");
  const query = useGet("/v1/spot_checks/{id}", mayRead ? { params: { id } } : null, {
    refetchInterval: ({ state }) => state.data?.status === "open" && pollInterval(false),
  });
  const { data: check } = query;
  if (check?.status === "done") return <Outcome check={check} />;
  const queue = (
    <NeedsScope scope="label" what="the answers to label">
      <Labelling id={id} check={check} />
    </NeedsScope>
  );
  return (
    <Page
      title="Check the judge"
      back={check && ["The report", `/runs/${check.run_id}`]}
      about={`Answers come in random order, without their model or the judge's verdict. A label can be undone for ${UNDO_SECONDS} seconds, and is then final.`}
      actions={mayRead && <ShareButton />}
    >
      {/* Once the queue is open, it reports the connection's faults itself. */}
      {check || !mayRead ? queue : <Loaded query={query}>{() => null}</Loaded>}
    </Page>
  );
}

function ShareButton() {
  return (
    <CopyButton value={location.href}>
      {({ copied, copy }) => (
        <Tooltip label="Each person needs a key of their own, for which the scope label is enough.">
          <Button variant="default" size="xs" onClick={copy}>
            {copied ? "Copied" : "Copy the link for a colleague"}
          </Button>
        </Tooltip>
      )}
    </CopyButton>
  );
}

type Progress = Pick<SpotCheck, "labelled" | "item_count">;

function Labelling({ id, check }: { id: string; check: Progress | undefined }) {
  const { api } = useSession();
  /** The first pass takes only what the server deals. Later ones take whatever is left. */
  const [pass, setPass] = useState(0);
  const { data: saved } = useQuery<Progress>({ queryKey: progressKey(id), queryFn: skipToken });
  const progress = (saved?.labelled ?? 0) > (check?.labelled ?? 0) ? saved : check;
  async function draw(limit: number, signal: AbortSignal) {
    const path = pass === 0 ? "/v1/spot_checks/{id}/items/next" : "/v1/spot_checks/{id}/items";
    return (await api.get(path, { params: { id }, query: { limit }, signal })).data;
  }
  return (
    <LabelQueue
      key={pass}
      target={{ kind: "spot_check", id }}
      draw={draw}
      total={progress && `Saved in all: ${count(progress.labelled)} of ${count(progress.item_count)}.`}
      end={({ unsavedCount }) =>
        unsavedCount > 0 ? (
          <Empty title="Saving your last labels…">Keep this page open for a few seconds.</Empty>
        ) : (
          <Remainder id={id} onTake={() => setPass(pass + 1)} />
        )
      }
    />
  );
}

function Remainder({ id, onTake }: { id: string; onTake(): void }) {
  const { data, error, isFetchedAfterMount } = useGet(
    "/v1/spot_checks/{id}/items",
    { params: { id }, query: { limit: 1 } },
    { refetchInterval: pollInterval(false) },
  );
  return (
    <Loaded query={{ data: isFetchedAfterMount ? data : undefined, error }}>
      {({ data: items, next_cursor }) =>
        items.length === 0 && next_cursor === null ? (
          <Empty title="Every answer is labelled">The spot check is done.</Empty>
        ) : (
          <Empty title="Some answers still await a label">
            You skipped them, or someone else has them in hand. If you both label one, the first label stands.
            <Button display="block" mx="auto" mt="sm" onClick={onTake}>
              Label the rest
            </Button>
          </Empty>
        )
      }
    </Loaded>
  );
}

function Outcome({ check }: { check: SpotCheck }) {
  const live = { refetchInterval: pollInterval(false) };
  const { data, error, isFetchedAfterMount } = useGet("/v1/evals/{id}", { params: { id: check.run_id } }, live);
  useProjectOf(data);
  // The cache may hold the decision from before the labels.
  const run = isFetchedAfterMount ? data : undefined;
  return (
    <Page title="Spot check" about={run && runTitle(run)} back={["The report", `/runs/${check.run_id}`]}>
      <Loaded query={{ data: run, error }}>
        {(run) => (
          <>
            <Decision run={run} />
            <CheckTheJudge run={run} />
          </>
        )}
      </Loaded>
      <Section title="The labellers' notes">
        <NeedsScope scope="content:read" what="the notes">
          <Notes id={check.id} />
        </NeedsScope>
      </Section>
    </Page>
  );
}

function Notes({ id }: { id: string }) {
  const filter = { key: "notes", keeps: ({ critique }: { critique: string | null }) => critique !== null };
  const labels = usePages("/v1/spot_checks/{id}/labels", { params: { id } }, { filter });
  return (
    <Paged query={labels} empty={<Text c="dimmed">There are none.</Text>}>
      {(shown) => (
        <Stack gap="sm">
          {shown.map(({ item_id, actor, verdict, critique, answers }) => {
            const places = answers.map(({ index, model }) => `${armName(model)}, sample ${count(index + 1)}`);
            return (
              <Passage key={item_id} label={`From ${actor} · ${verdict} · ${places.join("; ")}`} text={critique} />
            );
          })}
        </Stack>
      )}
    </Paged>
  );
}
