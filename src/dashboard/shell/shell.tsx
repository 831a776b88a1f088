import { Burger } from "@mantine/core";
import { useDidUpdate, useDisclosure } from "@mantine/hooks";
import { type ComponentType, useRef } from "react";
import { Link, Redirect, Route, Switch, useLocation } from "wouter";
import { ApprovalPage } from "../approvals/approval-page.tsx";
import { ApprovalsPage } from "../approvals/approvals-page.tsx";
import { AuditPage } from "../audit/audit-page.tsx";
import { ComparePage } from "../compare/compare-page.tsx";
import { DatasetPage } from "../datasets/dataset-page.tsx";
import { DatasetsPage } from "../datasets/datasets-page.tsx";
import { JudgePage } from "../judges/judge-page.tsx";
import { JudgesPage } from "../judges/judges-page.tsx";
import { LabelPage } from "../judges/label-page.tsx";
import { UnsavedLabels } from "../labelling/unsaved-labels.tsx";
import { LogsPage } from "../logs/logs-page.tsx";
import { MonitorPage } from "../monitors/monitor-page.tsx";
import { MonitorsPage } from "../monitors/monitors-page.tsx";
import { PolicyPage } from "../promotions/policy-page.tsx";
import { StagedModelPage } from "../promotions/staged-model-page.tsx";
import { splitReportPath } from "../report/address.ts";
import { ReportDialog } from "../report/report-dialog.tsx";
import { HistoryPage, RunsPage } from "../runs/runs-page.tsx";
import { useSession } from "../session/session.ts";
import { SettingsPage } from "../settings/settings-page.tsx";
import { SpotCheckPage } from "../spot-checks/spot-check-page.tsx";
import { SuitePage, SuitesPage } from "../suites/suite-pages.tsx";
import { TemplatePage } from "../templates/template-page.tsx";
import { TemplatesPage } from "../templates/templates-page.tsx";
import { Brand, Page } from "../ui/layout.tsx";
import { NeedsScope } from "../ui/status.tsx";
import { Navigation } from "./navigation.tsx";

export function Shell() {
  const [location, navigate] = useLocation();
  const { page, runId } = splitReportPath(location);
  const [isMenuOpen, menu] = useDisclosure();
  const main = useRef<HTMLElement>(null);

  // As after a page load, reading starts again at the top.
  useDidUpdate(() => {
    menu.close();
    if (!document.activeElement?.closest("[role=tablist], [role=dialog]")) main.current?.focus();
    scrollTo(0, 0);
  }, [page]);

  return (
    <div className="shell">
      <header data-open={isMenuOpen}>
        <button type="button" className="skip" onClick={() => main.current?.focus()}>
          Skip to the content
        </button>
        <div className="masthead">
          <Brand />
          <Burger size="sm" opened={isMenuOpen} onClick={menu.toggle} aria-label="Menu" aria-expanded={isMenuOpen} />
        </div>
        <Navigation page={page} />
      </header>
      <main ref={main} tabIndex={-1}>
        <UnsavedLabels />
        <Pages page={page} />
      </main>
      <ReportDialog runId={runId} onClose={() => navigate(page)} />
    </div>
  );
}

/** These all need the scope `evals:read`. */
const PAGES: Record<string, ComponentType<{ id: string }>> = {
  "/runs": RunsPage,
  "/runs/:project/:id/history": HistoryPage,
  "/runs/:against/:id/compare": ComparePage,
  "/judges": JudgesPage,
  "/judges/:id": JudgePage,
  "/datasets": DatasetsPage,
  "/datasets/:id": DatasetPage,
  "/logs": LogsPage,
  "/monitors": MonitorsPage,
  "/monitors/:id": MonitorPage,
  "/suites": SuitesPage,
  "/suites/:id": SuitePage,
  "/templates": TemplatesPage,
  "/templates/:id": TemplatePage,
  "/approvals": ApprovalsPage,
  "/approvals/:id": ApprovalPage,
  "/settings/models/:id/staged": StagedModelPage,
  "/settings/routing/:id": PolicyPage,
  "/audit": AuditPage,
};

function Pages({ page }: { page: string }) {
  const mayRead = useSession().can("evals:read");
  return (
    <Switch location={page}>
      <Route path="/">
        <Redirect to="/runs" replace />
      </Route>
      <Route path="/settings/:tab?">{({ tab }) => <SettingsPage tab={tab} />}</Route>
      <Route path="/judges/:id/label">{({ id }) => <LabelPage key={id} id={id} />}</Route>
      <Route path="/judges/:id/second-opinion">
        {({ id }) => <LabelPage key={`${id} 2`} id={id} second_opinion />}
      </Route>
      <Route path="/spot-checks/:id">{({ id }) => <SpotCheckPage key={id} id={id} />}</Route>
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
  if (useSession().can("label"))
    return <Page title="This key is for labelling" about="Open the link that you were sent, in this tab." />;
  return (
    <Page title="This key reads no results">
      <NeedsScope scope="evals:read" what="runs, judges and the rest" />
    </Page>
  );
}
