import { Tabs } from "@mantine/core";
import type { ComponentType } from "react";
import { useLocation } from "wouter";
import { type Scope, useSession } from "../session/session.ts";
import { Page } from "../ui/layout.tsx";
import { NeedsScope } from "../ui/needs-scope.tsx";
import { Keys } from "./keys.tsx";
import { Logging } from "./logging.tsx";
import { Models } from "./models.tsx";
import { Projects } from "./projects.tsx";
import { Usage } from "./usage.tsx";

const TABS: { label: string; Content: ComponentType; scope?: Scope }[] = [
  { label: "Models", Content: Models },
  { label: "Keys", Content: Keys, scope: "admin" },
  { label: "Projects", Content: Projects, scope: "evals:read" },
  { label: "Logging", Content: Logging },
  { label: "Usage", Content: Usage, scope: "evals:read" },
];

export function SettingsPage({ tab = "models" }: { tab: string | undefined }) {
  const [, navigate] = useLocation();
  const { caller } = useSession().workspace;
  return (
    <Page title="Settings" about={`Signed in as ${caller.actor}, with ${caller.scopes.join(", ")}.`}>
      <Tabs value={tab} onChange={(next) => navigate(`/settings/${next}`)}>
        <Tabs.List mb="md">
          {TABS.map(({ label }) => (
            <Tabs.Tab key={label} value={label.toLowerCase()} px="sm">
              {label}
            </Tabs.Tab>
          ))}
        </Tabs.List>
        {TABS.map(({ label, Content, scope }) => (
          <Tabs.Panel key={label} value={label.toLowerCase()}>
            {scope ? (
              <NeedsScope scope={scope} what={label.toLowerCase()}>
                <Content />
              </NeedsScope>
            ) : (
              <Content />
            )}
          </Tabs.Panel>
        ))}
      </Tabs>
    </Page>
  );
}
