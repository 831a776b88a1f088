import { FocusTrap, Group, Modal, Stack, Tabs, Text } from "@mantine/core";
import { useState } from "react";
import { Link } from "wouter";
import type { GateCheck, Run } from "../../client/index.ts";
import { THRESHOLD_NAMES } from "../../core/gate/wording.ts";
import { pollInterval, useGet } from "../data.ts";
import { useSession } from "../session/session.ts";
import { CheckTheJudge } from "../spot-checks/check-the-judge.tsx";
import { Warnings } from "../ui/errors.tsx";
import { armName, count, dollars, moment } from "../ui/format.ts";
import { Facts, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { NamedLink } from "../ui/pickers.tsx";
import { Notice } from "../ui/status.tsx";
import { Decision } from "./decision.tsx";
import { Downloads } from "./downloads.tsx";
import { Plots } from "./plots.tsx";
import { Samples } from "./samples.tsx";
import { Tallies } from "./tables.tsx";
import { TryThreshold } from "./try-threshold.tsx";
import { assertionName, promotionLines, requirement, runKind, runTitle, thresholdName, warningsOf } from "./wording.ts";

export function ReportDialog({ runId, onClose }: { runId: string | undefined; onClose(): void }) {
  const query = useGet("/v1/evals/{id}", runId ? { params: { id: runId } } : null, {
    refetchInterval: ({ state }) => pollInterval(state.data?.status === "RUNNING"),
  });
  const title = query.data ? runTitle(query.data) : "Eval report";
  return (
    <Modal
      opened={runId !== undefined}
      onClose={() => isOnlyDialog() && onClose()}
      title={title}
      size={1080}
      xOffset={8}
      yOffset="3dvh"
    >
      <FocusTrap.InitialFocus />
      {runId && <Loaded query={query}>{(run) => <Report key={run.id} run={run} />}</Loaded>}
    </Modal>
  );
}

/** Escape reaches every open dialog, and should close only a confirmation that is on top. */
const isOnlyDialog = () => document.querySelectorAll("[role=dialog]").length <= 1;

function Report({ run }: { run: Run }) {
  const [trial, setTrial] = useState<GateCheck[]>([]);
  const { results } = run;
  const plots = results && (
    <Plots run={run} results={results} checks={[...(run.gate_result?.checks ?? []), ...trial]} />
  );
  const tryThreshold = <TryThreshold run={run} trial={trial} onTrial={setTrial} />;
  return (
    <Stack>
      <Group justify="space-between" gap="xs">
        <Text c="dimmed">
          {runKind(run)} · {run.actor} · {moment(run.created_at)}
        </Text>
        {results && <Downloads run={run} />}
      </Group>
      <Decision run={run} />
      <Warnings warnings={warningsOf(run)} />
      {!run.content_kept && <ContentNotKept run={run} />}
      <CheckTheJudge run={run} />
      <Tabs key={run.status} defaultValue={results ? "results" : "setup"}>
        <Tabs.List mb="md">
          {results && <Tabs.Tab value="results">Results</Tabs.Tab>}
          <Tabs.Tab value="samples">Samples</Tabs.Tab>
          <Tabs.Tab value="setup">Setup</Tabs.Tab>
        </Tabs.List>
        {results && (
          <Tabs.Panel value="results" keepMounted>
            <Stack>
              {!run.gate_result && tryThreshold}
              {plots}
              <Tallies run={run} results={results} />
              {run.gate_result && tryThreshold}
            </Stack>
          </Tabs.Panel>
        )}
        <Tabs.Panel value="samples">
          <Samples run={run} />
        </Tabs.Panel>
        <Tabs.Panel value="setup">
          <Setup run={run} />
        </Tabs.Panel>
      </Tabs>
    </Stack>
  );
}

function ContentNotKept({ run }: { run: Run }) {
  const isLogging = useSession().workspace.request_logging;
  return (
    <Notice>
      Logging was off when this run started, so its prompts, answers and reasons{" "}
      {run.status === "RUNNING" ? "will be deleted when it ends" : "are not kept"}.{" "}
      {isLogging ? (
        "Logging is on now, so a new run will keep them."
      ) : (
        <>
          To keep those of later runs, turn it on in <Link href="/settings/logging">Settings</Link>.
        </>
      )}
    </Notice>
  );
}

function Setup({ run }: { run: Run }) {
  const { criterion, suite, template_id, sample_filters: filters } = run;
  const facts = {
    Run: <code>{run.id}</code>,
    Finished: run.finished_at && moment(run.finished_at),
    Attempt: run.attempt,
    Suite: suite && <Link href={`/suites/${suite.id}`}>{suite.name}</Link>,
    Samples: filters.dataset_id ? (
      <NamedLink id={filters.dataset_id} />
    ) : (
      ["Logs", filters.tag && `tagged ${filters.tag}`, filters.model && `of ${filters.model}`].filter(Boolean).join(" ")
    ),
    Seed: run.seed,
    Template: template_id && (
      <>
        <NamedLink id={template_id} />, version {run.template_version}
      </>
    ),
    Arms: run.arms.map(({ label }) => armName(label)).join(", "),
    Models: run.model_pins.map((pin) => `${pin.name} = ${pin.upstream_model} (${pin.provider})`).join("\n"),
    Judge: criterion && <Link href={`/judges/${criterion.id}`}>{criterion.name}</Link>,
    "Judge's prompt": criterion?.judge_prompt ?? run.rubric,
    Assertions: run.assertions.map(assertionName).join("\n"),
    Thresholds: thresholdLines(run).join("\n") || "None",
    "Longest answer": `${count(run.max_output_tokens)} tokens`,
    "Cost cap": run.max_cost_usd && dollars(run.max_cost_usd),
    "Stored in": run.region,
    "Personal data": run.redact_pii ? "Redacted before each call" : "Not redacted",
  };
  return (
    <Section title="Frozen at the start" about="Later changes to models, judges and templates leave this run as it is.">
      <Facts facts={facts} />
    </Section>
  );
}

function thresholdLines({ gate, promote_if }: Run): string[] {
  const own = (Object.keys(THRESHOLD_NAMES) as (keyof typeof THRESHOLD_NAMES)[]).flatMap((parameter) => {
    const required = gate?.[parameter];
    const bound = parameter === "noninferiority_margin" ? "margin" : "min";
    return required === undefined ? [] : `${thresholdName(parameter)}: ${requirement({ bound, required })}`;
  });
  return [...own, ...promotionLines(promote_if ?? {})];
}
