import { Burger } from "@mantine/core";
import { useDidUpdate, useDisclosure } from "@mantine/hooks";
import { useRef } from "react";
import { useLocation } from "wouter";
import { splitReportPath } from "../report/address.ts";
import { ReportDialog } from "../report/report-dialog.tsx";
import { Brand } from "./brand.tsx";
import { Navigation } from "./navigation.tsx";
import { Pages } from "./pages.tsx";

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
        <Pages page={page} />
      </main>
      <ReportDialog runId={runId} onClose={() => navigate(page)} />
    </div>
  );
}
