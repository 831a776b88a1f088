import { Link, useLocation } from "wouter";
import type { BodyOf, Suite } from "../../client/index.ts";
import { ifAsShown, readForEdit, useAction, useGet, usePages } from "../data.ts";
import { assertionName, promotionLines } from "../report/wording.ts";
import { RunList } from "../runs/run-list.tsx";
import { useProjectOf, useSession } from "../session/session.ts";
import { LoggingOffer } from "../settings/settings-page.tsx";
import { ConfirmButton, DialogButton, GuardedButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { ErrorMessage } from "../ui/errors.tsx";
import { Empty, Facts, Page } from "../ui/layout.tsx";
import { EmptyProject, Loaded, Paged } from "../ui/loaded.tsx";
import { NamedLink } from "../ui/pickers.tsx";
import { SuiteForm } from "./suite-form.tsx";

export function SuitesPage() {
  const { projectId } = useSession();
  const suites = usePages("/v1/evals/suites", { query: { project_id: projectId } });
  const newSuite = (
    <DialogButton label="New suite" scope="evals:write">
      {(close) => <SuiteForm onDone={close} />}
    </DialogButton>
  );
  const empty = (
    <EmptyProject of="/v1/evals/suites" noun="suites">
      <Link href="/datasets">Upload a dataset</Link>, then choose New suite to set the scores that a template must
      reach.
    </EmptyProject>
  );
  return (
    <Page title="Suites" about="The tests that a template takes before it is published." actions={newSuite}>
      <Paged query={suites} empty={empty}>
        {(rows) => (
          <DataTable
            name="Suites"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Suite", cell: ({ id, name }) => <Link href={`/suites/${id}`}>{name}</Link> },
              { title: "Models", cell: ({ models }) => models.join(", ") },
              { title: "Thresholds", cell: thresholds },
            ]}
          />
        )}
      </Paged>
    </Page>
  );
}

function thresholds({ promote_if }: Suite) {
  const lines = promotionLines(promote_if);
  return lines.length > 0 ? lines.map((line) => <div key={line}>{line}</div>) : "None, so it cannot pass";
}

export function SuitePage({ id }: { id: string }) {
  const { api } = useSession();
  const [, navigate] = useLocation();
  const query = useGet("/v1/evals/suites/{id}", { params: { id } });
  useProjectOf(query.data);
  const start = useRunSuite();
  const lockedReason = useLockedReason(query.data);
  async function remove() {
    const params = { id };
    const read = await readForEdit(api, "/v1/evals/suites/{id}", { params });
    const headers = ifAsShown(read, ({ revision }) => revision === query.data?.revision);
    await api.delete("/v1/evals/suites/{id}", { params, headers });
    navigate("/suites");
  }
  const actions = query.data && (
    <>
      <ConfirmButton
        label="Delete"
        title="Delete this suite?"
        disabledReason={lockedReason}
        scope="evals:write"
        consequence="It will no longer test its template. Its runs and reports stay."
        perform={remove}
      />
      <DialogButton
        label="Edit"
        title="Edit the suite"
        disabledReason={lockedReason}
        scope="evals:write"
        variant="default"
      >
        {(close) => <SuiteForm suite={query.data} onDone={close} />}
      </DialogButton>
      <GuardedButton scope="evals:write" loading={start.isPending} onClick={() => start.run({ id })}>
        Run the suite
      </GuardedButton>
    </>
  );
  return (
    <Page title={query.data?.name ?? "Suite"} back={["Suites", "/suites"]} actions={actions}>
      <ErrorMessage error={start.error} />
      <LoggingOffer />
      <Loaded query={query}>{(suite) => <Details {...suite} />}</Loaded>
    </Page>
  );
}

export function useRunSuite() {
  const { api } = useSession();
  return useAction(({ id, ...body }: { id: string } & BodyOf<"post", "/v1/evals/suites/{id}/runs">, once) =>
    api.post("/v1/evals/suites/{id}/runs", { params: { id }, body, ...once }),
  );
}

function useLockedReason(suite: Suite | undefined): string | false {
  const checked = useSession().can("admin") ? undefined : suite;
  const project = useGet("/v1/projects/{id}", checked ? { params: { id: checked.project_id } } : null).data;
  const runs = useGet(
    "/v1/evals",
    checked && project?.evals_required ? { query: { suite_id: checked.id, limit: 1 } } : null,
  ).data;
  return (
    Boolean(runs?.data.length) && "This suite has run and its project requires evals, so only an admin may change it."
  );
}

function Details(suite: Suite) {
  const facts = {
    Template: suite.template_id && <NamedLink id={suite.template_id} />,
    Dataset: <NamedLink id={suite.dataset_id} />,
    Models: suite.models.join(", "),
    Metrics: suite.metrics.join(", "),
    Assertions: suite.assertions.map(assertionName).join("\n"),
    Thresholds: promotionLines(suite.promote_if).join("\n") || "None, so it cannot pass",
    "Judging model": suite.judge_model,
    Id: <code>{suite.id}</code>,
  };
  const empty = (
    <Empty title="This suite has not run">Choose Run the suite to test the template's latest version.</Empty>
  );
  return (
    <>
      <div className="card">
        <Facts facts={facts} />
      </div>
      <RunList query={{ suite_id: suite.id }} empty={empty} />
    </>
  );
}
