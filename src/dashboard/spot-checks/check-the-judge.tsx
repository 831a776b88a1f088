// A run's spot checks: drawing one, how far it is, and what it found.
import { Button, Group, NumberInput, Progress, Stack, Text } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Link, useLocation } from "wouter";
import type { Run, Scorer, SpotCheck } from "../../client/index.ts";
import { counted } from "../../core/gate/wording.ts";
import { MAX_SPOT_CHECK_ROUNDS, MIN_SPOT_CHECK } from "../../core/limits.ts";
import { isRefusal, pollInterval, useGet } from "../data.ts";
import { useWhyNoContent } from "../report/downloads.tsx";
import { useSession } from "../session/session.ts";
import { DialogButton, GuardedButton } from "../ui/buttons.tsx";
import { ErrorMessage } from "../ui/errors.tsx";
import { Form } from "../ui/form.tsx";
import { armName, count, numberOf } from "../ui/format.ts";
import { Section } from "../ui/layout.tsx";
import { Notice } from "../ui/status.tsx";
import { Findings } from "./findings.tsx";

/** One section for each score of a finished run that a model judged. */
export function CheckTheJudge({ run }: { run: Run }) {
  const judged = run.scorers.filter(({ kind }) => kind === "judge" || kind === "pairwise");
  const hasChecks = Boolean(run.spot_check_ids?.length);
  const { data, error } = useGet(
    "/v1/evals/{id}/spot_checks",
    hasChecks ? { params: { id: run.id }, query: { limit: MAX_SPOT_CHECK_ROUNDS * judged.length } } : null,
    { refetchInterval: pollInterval(false) },
  );
  // Only a calibration has a confusion matrix, and its answers are labelled already.
  if (!run.results || run.results.confusion) return null;
  if (hasChecks && !data) return <ErrorMessage error={error} />;
  return judged.map((scorer) => {
    const rounds = (data?.data ?? []).filter(({ score }) => score === scorer.name);
    const latest = rounds.toSorted((a, b) => a.round - b.round).at(-1);
    const suffix = judged.length > 1 ? `: ${scorer.name}` : "";
    if (latest?.status === "done") return <Finished key={scorer.name} {...{ run, scorer, check: latest, suffix }} />;
    if (latest) return <Open key={scorer.name} check={latest} suffix={suffix} />;
    return (
      <Section
        key={scorer.name}
        title={`Nobody has checked these verdicts${suffix}`}
        about="A model gave them. Label a random sample of the answers, and the gate goes by your labels instead."
        actions={<DrawButton label="Check the judge" run={run} scorer={scorer} />}
      />
    );
  });
}

function Open({ check: { id, labelled, item_count }, suffix }: { check: SpotCheck; suffix: string }) {
  const [, navigate] = useLocation();
  const label = (
    <GuardedButton scope="label" onClick={() => navigate(`/spot-checks/${id}`)}>
      Label the answers
    </GuardedButton>
  );
  return (
    <Section
      title={`The gate waits for labels${suffix}`}
      about={`${count(labelled)} of ${count(item_count)} are in.`}
      actions={label}
    >
      <Progress aria-label="Labelled" value={(100 * labelled) / item_count} />
    </Section>
  );
}

interface Checked {
  run: Run;
  scorer: Scorer;
}

function Finished({ run, scorer, check, suffix }: Checked & { check: SpotCheck; suffix: string }) {
  const checks = run.gate_result?.checks.filter(({ score }) => score === scorer.name) ?? [];
  const isUndecided = checks.some(({ decision }) => decision === "underpowered");
  const drawn = check.results?.sample_count ?? 0;
  return (
    <Section
      title={`What people found${suffix}`}
      about={`They labelled the answers to ${counted(drawn, "random prompt")} of ${count(run.results?.sample_count ?? 0)}. Their figures are estimates for the whole run.`}
    >
      {check.results && <Findings run={run} scorer={scorer} found={check.results} checks={checks} />}
      <Group gap="xs">
        {isUndecided && drawn < (run.results?.sample_count ?? 0) && (
          <DrawButton label="Label more to decide" run={run} scorer={scorer} />
        )}
        {scorer.kind === "judge" && scorer.criterion && (
          <CalibrateButton run={run} id={scorer.criterion.id} spot_check_id={check.id} />
        )}
        {useSession().can("content:read") && <NotesLink id={check.id} />}
      </Group>
    </Section>
  );
}

function NotesLink({ id }: { id: string }) {
  const href = `/spot-checks/${id}`;
  if (useLocation()[0] === href) return null;
  return (
    <Button component={Link} href={href} variant="default">
      The labellers' notes
    </Button>
  );
}

function DrawButton({ label, run, scorer }: Checked & { label: string }) {
  return (
    <DialogButton label={label} scope="evals:write" disabledReason={useWhyNoContent(run)}>
      {() => <DrawForm run={run} scorer={scorer} />}
    </DialogButton>
  );
}

const TYPING_PAUSE_MS = 300;

function DrawForm({ run, scorer }: Checked) {
  const { api } = useSession();
  const [, navigate] = useLocation();
  const form = useForm({ initialValues: { size: "" as number | string } });
  const [params, score, typed] = [{ id: run.id }, scorer.name, numberOf(form.values.size)];
  const [size] = useDebouncedValue(typed, TYPING_PAUSE_MS);
  const { data: plan, error } = useQuery({
    queryKey: ["spot check dry run", run.id, score, size],
    queryFn: () => api.post("/v1/evals/{id}/spot_checks", { params, body: { score, size, dry_run: true } }),
    placeholderData: keepPreviousData,
    staleTime: "static",
    gcTime: 0,
  });
  const isPairwise = scorer.kind === "pairwise";
  return (
    <Form
      label="Draw the sample"
      form={form}
      submit={(once) => api.post("/v1/evals/{id}/spot_checks", { params, body: { score, size: typed }, ...once })}
      onDone={(drawn) => "id" in drawn && navigate(`/spot-checks/${drawn.id}`)}
      refusal={isRefusal(error) ? error : null}
    >
      <Stack className="well" gap={4} role="status" aria-label="Estimate">
        {plan && size === typed ? (
          <>
            <Text fw={600}>
              It will take up to {counted(plan.size * (plan.models.length - Number(isPairwise)), "label")}.
            </Text>
            <Text>
              You {isPairwise ? "compare" : "label"} the answers to{" "}
              {counted(plan.size, plan.round > 1 ? "more prompt" : "prompt")} ({plan.models.map(armName).join(", ")}),
              without seeing whose an answer is or what the judge made of it. Colleagues can share the work.
            </Text>
          </>
        ) : (
          <Text c="dimmed">{error ? "No estimate." : "Estimating…"}</Text>
        )}
      </Stack>
      <NumberInput
        label="Prompts to draw"
        description={`At least ${MIN_SPOT_CHECK}. With fewer than suggested, it is likelier to end undecided.`}
        placeholder={plan && size === undefined ? `${count(plan.size)}, as suggested` : "As suggested"}
        allowDecimal={false}
        {...form.getInputProps("size")}
      />
      <Notice>
        The gate will wait for these labels. Until the last is in, this run cannot pass on {score}, even if it passes
        now. A spot check cannot be cancelled.
      </Notice>
    </Form>
  );
}

function CalibrateButton({ run, id, spot_check_id }: { run: Run; id: string; spot_check_id: string }) {
  const { api } = useSession();
  const [, navigate] = useLocation();
  const { data: judge } = useGet("/v1/criteria/{id}", { params: { id } });
  return (
    <DialogButton
      label="Calibrate the judge on these labels"
      scope="evals:write"
      variant="default"
      disabledReason={useWhyNoContent(run) || (judge?.calibrating && "It is being calibrated now.")}
    >
      {() => (
        <Form
          label="Start calibrating"
          submit={(once) =>
            api.post("/v1/criteria/{id}/calibrate", { params: { id }, body: { spot_check_id }, ...once })
          }
          onDone={() => navigate(`/judges/${id}`)}
        >
          <Text>
            The judge grades each labelled answer once more. If that measures its mistakes well enough, later runs can
            pass without labels of their own. This run stays as it is.
          </Text>
          {judge?.calibration && <Notice>This takes the place of the judge's present calibration.</Notice>}
        </Form>
      )}
    </DialogButton>
  );
}
