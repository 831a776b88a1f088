import { Switch, Tabs, Text } from "@mantine/core";
import type { ComponentType } from "react";
import { useLocation } from "wouter";
import { useAction } from "../data.ts";
import { type Scope, useSession } from "../session/session.ts";
import { GuardedButton } from "../ui/buttons.tsx";
import { ErrorMessage } from "../ui/errors.tsx";
import { Page, Section } from "../ui/layout.tsx";
import { NeedsScope, Notice } from "../ui/status.tsx";
import { Keys } from "./keys.tsx";
import { Models } from "./models.tsx";
import { Projects } from "./projects.tsx";
import { Routing } from "./routing.tsx";
import { Usage } from "./usage.tsx";

const TABS: { label: string; Content: ComponentType; scope?: Scope }[] = [
  { label: "Models", Content: Models },
  { label: "Routing", Content: Routing, scope: "evals:read" },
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

function useLoggingSwitch() {
  const { api } = useSession();
  return useAction((request_logging: boolean) => api.patch("/v1/workspace", { body: { request_logging } }));
}

/** For wherever a run is started. */
export function LoggingOffer() {
  const change = useLoggingSwitch();
  if (useSession().workspace.request_logging) return null;
  return (
    <Notice>
      Logging is off, so you will see which samples failed, but not their prompts, answers or reasons. Turning it on
      also stores production calls.
      <GuardedButton
        scope="admin"
        variant="default"
        size="xs"
        display="block"
        mt="xs"
        loading={change.isPending}
        onClick={() => change.run(true)}
      >
        Turn logging on
      </GuardedButton>
      <ErrorMessage error={change.error} />
    </Notice>
  );
}

function Logging() {
  const { workspace, can } = useSession();
  const change = useLoggingSwitch();
  return (
    <Section title="Logging" about="For the whole workspace.">
      <Switch
        label="Keep prompts and answers"
        description={!can("admin") && "Changing this needs a key with the scope admin."}
        disabled={!can("admin")}
        checked={workspace.request_logging}
        onChange={({ target }) => change.run(target.checked)}
      />
      <ErrorMessage error={change.error} />
      <Text maw="42rem">
        <strong>On:</strong> production calls are stored as logs, which you can label and replay, and runs keep their
        transcripts.
      </Text>
      <Text maw="42rem">
        <strong>Off:</strong> no call is stored, and a new run deletes its prompts and answers when it ends. What is
        already stored is not erased. Datasets are always kept.
      </Text>
    </Section>
  );
}
