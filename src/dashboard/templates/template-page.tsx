import { NativeSelect, Text } from "@mantine/core";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import type { Approval, Readiness, Template } from "../../client/index.ts";
import { type Once, pollInterval, useGet } from "../data.ts";
import { useReportHref } from "../report/address.ts";
import { useProjectOf, useSession } from "../session/session.ts";
import { useRunSuite } from "../suites/suite-pages.tsx";
import { DialogButton, GuardedButton } from "../ui/buttons.tsx";
import { ApiText, ErrorMessage, Warnings } from "../ui/errors.tsx";
import { Form } from "../ui/form.tsx";
import { moment } from "../ui/format.ts";
import { Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { NamedLink } from "../ui/pickers.tsx";
import { Notice } from "../ui/status.tsx";
import { TemplateDiff } from "./template-diff.tsx";
import { TemplateForm } from "./templates-page.tsx";

export function TemplatePage({ id }: { id: string }) {
  const query = useGet("/v1/templates/{id}", { params: { id } });
  useProjectOf(query.data);
  const newVersion = query.data && (
    <DialogButton label="New version" scope="evals:write" variant="default">
      {(close) => <TemplateForm template={query.data} onDone={close} />}
    </DialogButton>
  );
  return (
    <Page
      title={query.data?.name ?? "Template"}
      about={<code>{id}</code>}
      back={["Templates", "/templates"]}
      actions={newVersion}
    >
      <Loaded query={query}>{(template) => <Versions key={template.version} {...template} />}</Loaded>
    </Page>
  );
}

function Versions({ id, version: latest, published_version: published }: Template) {
  const [version, setVersion] = useState(latest);
  const { data: shown } = useGet("/v1/templates/{id}/versions/{version}", { params: { id, version: String(version) } });
  const choices = Array.from({ length: latest }, (_, age) => latest - age).map((number) => ({
    value: String(number),
    label: `Version ${number}${number === published ? " (published)" : ""}`,
  }));
  const base = version === published ? null : (published ?? (version - 1 || null));
  const picker = (
    <NativeSelect
      aria-label="Version"
      size="xs"
      data={choices}
      value={version}
      onChange={({ target }) => setVersion(Number(target.value))}
    />
  );
  return (
    <div className="with-aside">
      <Section
        title={base ? `Changes from version ${base} to ${version}` : `Version ${version}`}
        about={shown && `Written by ${shown.actor}, ${moment(shown.created_at)}`}
        actions={picker}
      >
        <TemplateDiff id={id} base={base} version={version} />
      </Section>
      <Section title="Publishing">
        <Publishing key={version} id={id} version={version} isPublished={version === published} />
      </Section>
    </div>
  );
}

function Publishing({ id, version, isPublished }: { id: string; version: number; isPublished: boolean }) {
  const query = useReadiness(id, version);
  const { data: open } = useGet("/v1/approvals", { query: { template_id: id, status: "pending" } });
  const approval = open?.data.find(({ template_version }) => template_version === version);
  if (isPublished) return <Notice tone="info">Production uses this version.</Notice>;
  return (
    <Loaded query={query}>
      {(readiness) => (
        <>
          <SuiteReadiness {...readiness} />
          {approval && (
            <Notice tone="waiting">
              It is <Link href={`/approvals/${approval.id}`}>waiting for approval</Link>.
            </Notice>
          )}
          {(!approval || citesOlderRun(approval, readiness)) && <PublishButton {...readiness} />}
        </>
      )}
    </Loaded>
  );
}

function PublishButton({ template_id: id, version, dual_control, evals_required, ready, suites }: Readiness) {
  const { api } = useSession();
  const [, navigate] = useLocation();
  const label = dual_control ? "Request approval" : "Publish";

  /** If any suite did not pass, the reviewer gets its report, so that another suite's pass cannot hide it. */
  async function reportId(): Promise<string | undefined> {
    for (const { run_id } of suites.toSorted((a, b) => Number(!a.blocker) - Number(!b.blocker))) {
      if (!run_id || (await api.evals.get(run_id)).status !== "DONE") continue;
      return (await api.post("/v1/evals/runs/{id}/report", { params: { id: run_id } })).id;
    }
    return undefined;
  }
  async function publish(once: Once) {
    const reply = await api.post("/v1/templates/{id}/publish", {
      params: { id },
      body: { version, report_id: await reportId() },
      ...once,
    });
    if (reply.object === "assay.approval") navigate(`/approvals/${reply.id}`);
  }
  return (
    <DialogButton
      label={label}
      title={`Publish version ${version}?`}
      scope="evals:write"
      disabledReason={evals_required && !ready && "This project publishes only what its suites have passed."}
    >
      {(close) => (
        <Form label={label} submit={publish} onDone={close}>
          <Text>
            {dual_control ? "Production will use it once someone else approves." : "Production will use it at once."}
          </Text>
          {!ready && <Notice>The suites do not vouch for this version. This project does not require them to.</Notice>}
        </Form>
      )}
    </DialogButton>
  );
}

export function useReadiness(id: string, version: number) {
  const isRunning = (readiness?: Readiness) => readiness?.blockers.some((blocker) => blocker.includes("still running"));
  return useGet(
    "/v1/templates/{id}/readiness",
    { params: { id }, query: { version } },
    { refetchInterval: ({ state }) => pollInterval(isRunning(state.data)) },
  );
}

/** Whether a request came without the latest run of any suite, though there is one now. */
export function citesOlderRun({ run_id }: Approval, { suites }: Readiness): boolean {
  const latest = suites.flatMap((suite) => suite.run_id ?? []);
  return latest.length > 0 && !latest.includes(run_id ?? "");
}

/** Whether a version passes each of the template's suites, as they are set now. */
export function SuiteReadiness({ suites, blockers, version }: Readiness) {
  const reportHref = useReportHref();
  const start = useRunSuite();
  const others = blockers.filter((blocker) => !suites.some((suite) => suite.blocker === blocker));
  return (
    <>
      {suites.map(({ suite_id, run_id, blocker }) => (
        <Notice key={suite_id} tone={blocker ? "warning" : "good"}>
          {blocker ? (
            <ApiText text={blocker} />
          ) : (
            <>
              <NamedLink id={suite_id} /> passed this version.{" "}
              {run_id && <Link href={reportHref(run_id)}>See the run</Link>}
            </>
          )}
          {blocker && !blocker.includes("still running") && (
            <GuardedButton
              scope="evals:write"
              variant="default"
              size="xs"
              display="block"
              mt="xs"
              loading={start.isPending && start.variables?.id === suite_id}
              onClick={() => start.run({ id: suite_id, template_version: version })}
            >
              Run it on version {version}
            </GuardedButton>
          )}
        </Notice>
      ))}
      <Warnings warnings={others.map((message) => ({ message }))} />
      <ErrorMessage error={start.error} />
    </>
  );
}
