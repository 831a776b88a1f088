import { Button, Group, Stack } from "@mantine/core";
import { Link } from "wouter";
import { ApiError, type Approval, type Run } from "../../client/index.ts";
import { pollInterval, useGet } from "../data.ts";
import { PinChange, PolicyChange, VoidedJudges } from "../promotions/change.tsx";
import { WHILE_SUITES_RUN } from "../promotions/suite-standings.tsx";
import { useReportHref } from "../report/address.ts";
import { PdfButton } from "../report/downloads.tsx";
import { Plots } from "../report/plots.tsx";
import { runKind, runTitle, warningsOf } from "../report/wording.ts";
import { servedBy } from "../templates/serving.tsx";
import { TemplateDiff } from "../templates/template-diff.tsx";
import { ErrorMessage, Warnings } from "../ui/errors.tsx";
import { Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { NamedLink } from "../ui/pickers.tsx";
import { Notice } from "../ui/status.tsx";
import { requestTitle } from "./approvals-page.tsx";
import { Headline } from "./headline.tsx";
import { type Reviewed, ReviewPanel } from "./review-panel.tsx";

/** A request to publish a template's version, or to promote a staged pin or a routing policy. */
export function ApprovalPage({ id }: { id: string }) {
  const query = useGet("/v1/approvals/{id}", { params: { id } }, WHILE_SUITES_RUN);
  const { data: approval } = query;
  const template = useGet("/v1/templates/{id}", approval ? { params: { id: approval.template_id } } : null, {
    refetchInterval: pollInterval(false),
  });
  // The first change that is shown must not come from the cache.
  const isFresh = query.isFetchedAfterMount && template.isFetchedAfterMount;
  const data =
    isFresh && approval && template.data ? { approval, published: template.data.published_version } : undefined;
  const title = approval && template.data && requestTitle(approval, `Publish ${template.data.name}`);
  return (
    <Page title={title ?? "Approval"} back={["Approvals", "/approvals"]}>
      <Loaded query={{ data, error: query.error ?? template.error }}>{(loaded) => <Review {...loaded} />}</Loaded>
    </Page>
  );
}

function Review({ approval, published }: Reviewed) {
  const { run_id } = approval;
  const run = useGet("/v1/evals/{id}", run_id ? { params: { id: run_id } } : null);
  // Only a request that was rejected or withdrawn can lose its run.
  const isDeleted = run.error instanceof ApiError && run.error.status === 404;
  return (
    <div className="with-aside">
      <Stack>
        {!isDeleted && <ErrorMessage error={run.error} />}
        {(run.data || !run_id || isDeleted) && <Headline approval={approval} run={run.data} />}
        <Warnings warnings={approval.warnings} />
        <Change approval={approval} published={published} />
        <Reach {...approval} />
        {isDeleted ? (
          <Notice tone="info">The run that came with the request has been deleted.</Notice>
        ) : (
          run.data && <Report run={run.data} shown={approval.warnings} />
        )}
      </Stack>
      <ReviewPanel approval={approval} published={published} />
    </div>
  );
}

function Change({ approval, published }: Reviewed) {
  const { status, promotion, template_id, template_version: version } = approval;
  if (promotion?.kind === "model" && status === "pending")
    return <WaitingPin key={approval.live_state} promotion={promotion} />;
  if (promotion) {
    return (
      <Section title="The change" about="Against what was live when it was requested.">
        {promotion.kind === "model" ? <PinChange {...promotion} /> : <PolicyChange {...promotion} />}
      </Section>
    );
  }
  const base = status === "pending" ? published : approval.published_version_at_decision;
  const live = `the published one${status === "pending" ? "" : " at the time"}`;
  function about() {
    if (base === null) return "No version was published before it.";
    if (base === version) return `Version ${base} is ${live}, so only the models that may serve it can change.`;
    return `${base > version ? "A rollback from" : "Against"} version ${base}, ${live}.`;
  }
  return (
    <Section title="The change" about={about()}>
      <TemplateDiff id={template_id} base={base} version={version} />
    </Section>
  );
}

/** The live pin's price or timeout may have changed since the request, and approving it would undo that too. */
function WaitingPin({ promotion }: { promotion: Extract<Approval["promotion"], { kind: "model" }> }) {
  const { data, error, isFetchedAfterMount } = useGet("/v1/models/{name}", { params: { name: promotion.subject } });
  return (
    <Section title="The change" about="Against what production uses now.">
      <Loaded query={{ data: isFetchedAfterMount ? data : undefined, error }}>
        {(live) => (
          <>
            <PinChange {...promotion} from={live} />
            <VoidedJudges {...promotion} from={live} />
          </>
        )}
      </Loaded>
    </Section>
  );
}

/** The templates that it bears on. More may have been published since the request. */
function Reach({ promotion, serves = [], suites = [] }: Approval) {
  const affected = promotion ? [...promotion.affected, ...suites] : [];
  const ids = [...new Set([...affected, ...serves].map(({ template_id }) => template_id))];
  if (ids.length === 0) return null;
  return (
    <Section title={promotion ? "The templates that it serves" : "The models that may serve it"}>
      <Stack gap={4}>
        {ids.map((id) => {
          const served = serves.find(({ template_id }) => template_id === id);
          return (
            <div key={id}>
              <NamedLink id={id} />
              {served && ` would be served only by ${servedBy(served)}.`}
            </div>
          );
        })}
      </Stack>
    </Section>
  );
}

/** Leaves out the warnings in `shown`, which the page already has. */
function Report({ run, shown }: { run: Run; shown: Approval["warnings"] }) {
  const href = useReportHref()(run.id);
  return (
    <>
      <Warnings warnings={warningsOf(run).filter(({ code }) => !shown.some((warning) => warning.code === code))} />
      <Group gap="xs" justify="space-between">
        <span className="dimmed">{`${runTitle(run)} · ${runKind(run)}`}</span>
        <Group gap="xs">
          <Button component={Link} href={href} variant="default" size="xs">
            Full report and samples
          </Button>
          <PdfButton runId={run.id} />
        </Group>
      </Group>
      {run.results && <Plots run={run} results={run.results} checks={run.gate_result?.checks ?? []} />}
    </>
  );
}
