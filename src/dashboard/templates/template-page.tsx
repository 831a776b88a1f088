import { NativeSelect, Text } from "@mantine/core";
import { useDidUpdate } from "@mantine/hooks";
import { useQueryClient } from "@tanstack/react-query";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import type { Readiness, Serving, Template } from "../../client/index.ts";
import { type Once, pollInterval, useGet } from "../data.ts";
import { citesOlderRun, reportToCite, SuiteStandings, WHILE_SUITES_RUN } from "../promotions/suite-standings.tsx";
import { useProjectOf, useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { Form } from "../ui/form.tsx";
import { moment } from "../ui/format.ts";
import { Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Notice } from "../ui/status.tsx";
import { ServingFlags, servedBy } from "./serving.tsx";
import { TemplateDiff } from "./template-diff.tsx";
import { TemplateForm } from "./templates-page.tsx";

export function TemplatePage({ id }: { id: string }) {
  const query = useGet("/v1/templates/{id}", { params: { id } }, { refetchInterval: pollInterval(false) });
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
      {query.data?.serving && <ServingFlags {...query.data.serving} />}
      <Loaded query={query}>{(template) => <Versions key={template.version} {...template} />}</Loaded>
    </Page>
  );
}

function Versions({ id, version: latest, published_version: published, serving }: Template) {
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
        {version === published && <Live serving={serving} />}
        {/* Publishing the live version again is how it gains a model. */}
        {(version !== published || serving) && (
          <Publishing key={version} id={id} version={version} isPublished={version === published} />
        )}
      </Section>
    </div>
  );
}

function Live({ serving }: { serving: Serving | null }) {
  return <Notice tone="info">Production uses this version{serving && `, with ${servedBy(serving)}`}.</Notice>;
}

function Publishing({ id, version, isPublished }: { id: string; version: number; isPublished: boolean }) {
  const query = useGet("/v1/templates/{id}/readiness", { params: { id }, query: { version } }, WHILE_SUITES_RUN);
  const cache = useQueryClient();
  // A passing run may have cleared an override.
  useDidUpdate(() => void cache.invalidateQueries({ queryKey: ["/v1/templates/{id}"] }), [query.data?.ready]);
  const { data: open } = useGet("/v1/approvals", { query: { template_id: id, status: "pending" } });
  const approval = open?.data.find(({ template_version }) => template_version === version);
  return (
    <Loaded query={query}>
      {(readiness) => (
        <>
          <SuiteStandings {...readiness} trial={{ template_version: version }} />
          {approval && (
            <Notice tone="waiting">
              It is <Link href={`/approvals/${approval.id}`}>waiting for approval</Link>.
            </Notice>
          )}
          {(!approval || citesOlderRun(approval, readiness.suites)) && (
            <PublishButton {...readiness} isAgain={isPublished} />
          )}
        </>
      )}
    </Loaded>
  );
}

function PublishButton({ isAgain, ...readiness }: Readiness & { isAgain: boolean }) {
  const { template_id: id, version, dual_control, evals_required, ready, suites, serves } = readiness;
  const { api } = useSession();
  const [, navigate] = useLocation();
  const label = dual_control ? "Request approval" : "Publish";

  async function publish(once: Once) {
    const reply = await api.post("/v1/templates/{id}/publish", {
      params: { id },
      body: { version, report_id: await reportToCite(api, suites) },
      ...once,
    });
    if (reply.object === "assay.approval") navigate(`/approvals/${reply.id}`);
  }
  return (
    <DialogButton
      label={isAgain ? "Publish again" : label}
      variant={isAgain ? "default" : undefined}
      title={`Publish version ${version}?`}
      scope="evals:write"
      disabledReason={evals_required && !ready && "This project publishes only what its suites have passed."}
    >
      {(close) => (
        <Form label={label} submit={publish} onDone={close}>
          <Text>
            {dual_control ? "Production will use it once someone else approves." : "Production will use it at once."}
          </Text>
          {evals_required && <Text>Calls may then name only {serves.join(" or ")}.</Text>}
          {!ready && <Notice>The suites do not vouch for this version. This project does not require them to.</Notice>}
        </Form>
      )}
    </DialogButton>
  );
}
