import { Button, Group, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { useLocation } from "wouter";
import type { Criterion, Label } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { useAll, useGet } from "../data.ts";
import { LABELS_PATH } from "../labelling/unsaved-labels.tsx";
import { useSession } from "../session/session.ts";
import { ConfirmButton, GuardedButton } from "../ui/buttons.tsx";
import { count, hundredths } from "../ui/format.ts";
import { Facts, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { NeedsScope, Status } from "../ui/status.tsx";
import { Passage, Transcript } from "../ui/transcript.tsx";
import { itemOf } from "./label-page.tsx";

const DISPUTES_PER_PAGE = 3;

/** How far the people who label for a judge agree, and the answers on which they differ. */
export function Labellers({ judge: { id, agreement } }: { judge: Criterion }) {
  const [, navigate] = useLocation();
  const { labellers, shared, disputed, rate, kappa } = agreement;
  if (labellers === 0) return null;
  const secondOpinion = (
    <GuardedButton scope="label" variant="default" size="xs" onClick={() => navigate(`/judges/${id}/second-opinion`)}>
      Give a second opinion
    </GuardedButton>
  );
  const facts = {
    Labellers: count(labellers),
    "Labelled by several": shared > 0 ? counted(shared, "answer") : "No answer yet, so their agreement is not known",
    "Two labels agree": rate !== null && `${hundredths(rate)}% of the time`,
    "Fleiss's kappa": kappa !== null && `${kappa.toFixed(2)}, where 1 is full agreement and 0 is chance`,
    Disputed: shared > 0 && counted(disputed, "answer"),
  };
  return (
    <Section
      title="Labellers"
      about="An answer passes only if most of its labellers say so. If they often differ, the prompt may be unclear."
      actions={secondOpinion}
    >
      <Facts facts={facts} />
      {disputed > 0 && (
        <NeedsScope scope="content:read" what="the disputed answers">
          <Disputes judgeId={id} />
        </NeedsScope>
      )}
    </Section>
  );
}

function Disputes({ judgeId }: { judgeId: string }) {
  const [shown, setShown] = useState(DISPUTES_PER_PAGE);
  // One answer's labels may lie on different pages.
  const query = useAll(LABELS_PATH, { params: { id: judgeId }, query: { disputed: true } });
  const disputes = [...Map.groupBy(query.data ?? [], ({ request_id }) => request_id)];
  return (
    <>
      <Loaded query={query}>
        {() =>
          disputes.slice(0, shown).map(([id, labels]) => <Dispute key={id} judgeId={judgeId} id={id} labels={labels} />)
        }
      </Loaded>
      {disputes.length > shown && (
        <Button variant="default" mx="auto" onClick={() => setShown(shown + DISPUTES_PER_PAGE)}>
          Show more disputes
        </Button>
      )}
    </>
  );
}

function Dispute({ judgeId, id, labels }: { judgeId: string; id: string; labels: Label[] }) {
  const query = useGet("/v1/logs/{id}", { params: { id } });
  return (
    <Stack component="article" className="well" gap="xs" aria-label={`Dispute over ${id}`}>
      <span className="caption">{id}</span>
      <Loaded query={query}>
        {(log) => (
          <div className="columns">
            <Stack gap="xs">
              <Transcript messages={log.messages ?? []} />
            </Stack>
            <Passage label="Answer" text={itemOf(log, null).answer} />
          </div>
        )}
      </Loaded>
      {labels.map((label) => (
        <Opinion key={label.actor} judgeId={judgeId} {...label} />
      ))}
    </Stack>
  );
}

function Opinion({ judgeId, request_id, actor, verdict, critique }: Label & { judgeId: string }) {
  const { api, can, workspace } = useSession();
  const isOwn = actor === workspace.caller.actor;
  const request = { params: { id: judgeId, request_id }, query: { actor: isOwn ? undefined : actor } };
  return (
    <Group gap={6}>
      <Status tone={verdict === "pass" ? "good" : "bad"} label={`${actor}: ${verdict}`} />
      {(isOwn || can("admin")) && (
        <ConfirmButton
          label="Withdraw"
          title={`Withdraw the label of ${actor}?`}
          aria-label={`Withdraw the label of ${actor}`}
          scope="label"
          size="compact-xs"
          consequence="The other labels of this answer stand. The judge's trust changes only at its next calibration."
          perform={() => api.delete(`${LABELS_PATH}/{request_id}`, request)}
        />
      )}
      {critique && (
        <Text dir="auto" w="100%">
          “{critique}”
        </Text>
      )}
    </Group>
  );
}
