import type { ComponentType } from "react";
import { Link, Redirect, Route, Switch } from "wouter";
import { ApprovalPage } from "../approvals/approval-page.tsx";
import { ApprovalsPage } from "../approvals/approvals-page.tsx";
import { AuditPage } from "../audit/audit-page.tsx";
import { DatasetPage } from "../datasets/dataset-page.tsx";
import { DatasetsPage } from "../datasets/datasets-page.tsx";
import { JudgePage } from "../judges/judge-page.tsx";
import { JudgesPage } from "../judges/judges-page.tsx";
import { LabelPage } from "../judges/label-page.tsx";
import { RunsPage } from "../runs/runs-page.tsx";
import { useSession } from "../session/session.ts";
import { SettingsPage } from "../settings/settings-page.tsx";
import { SuitePage } from "../suites/suite-page.tsx";
import { SuitesPage } from "../suites/suites-page.tsx";
import { TemplatePage } from "../templates/template-page.tsx";
import { TemplatesPage } from "../templates/templates-page.tsx";
import { Page } from "../ui/layout.tsx";
import { NeedsScope } from "../ui/needs-scope.tsx";

/** These all need the scope `evals:read`. */
const PAGES: Record<string, ComponentType<{ id: string }>> = {
  "/runs": RunsPage,
  "/judges": JudgesPage,
  "/judges/:id": JudgePage,
  "/judges/:id/label": LabelPage,
  "/datasets": DatasetsPage,
  "/datasets/:id": DatasetPage,
  "/suites": SuitesPage,
  "/suites/:id": SuitePage,
  "/templates": TemplatesPage,
  "/templates/:id": TemplatePage,
  "/approvals": ApprovalsPage,
  "/approvals/:id": ApprovalPage,
  "/audit": AuditPage,
};

export function Pages({ page }: { page: string }) {
  const mayRead = useSession().can("evals:read");
  return (
    <Switch location={page}>
      <Route path="/">
        <Redirect to="/runs" replace />
      </Route>
      <Route path="/settings/:tab?">{({ tab }) => <SettingsPage tab={tab} />}</Route>
      {Object.entries(PAGES).map(([path, Content]) => (
        <Route<{ id: string }> key={path} path={path}>
          {({ id }) => (mayRead ? <Content key={id} id={id} /> : <NotAllowed />)}
        </Route>
      ))}
      <Route>
        <Page title="There is no such page" about={<Link href="/runs">Go to the runs</Link>} />
      </Route>
    </Switch>
  );
}

function NotAllowed() {
  return (
    <Page title="This key reads no results">
      <NeedsScope scope="evals:read" what="runs, judges and the rest" />
    </Page>
  );
}
