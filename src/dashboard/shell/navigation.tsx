import { NativeSelect, useComputedColorScheme, useMantineColorScheme } from "@mantine/core";
import {
  BeakerIcon,
  BookIcon,
  ChecklistIcon,
  CommentDiscussionIcon,
  DatabaseIcon,
  FileIcon,
  GearIcon,
  LawIcon,
  LogIcon,
  MoonIcon,
  PulseIcon,
  SignOutIcon,
  SunIcon,
  VerifiedIcon,
} from "@primer/octicons-react";
import { Link } from "wouter";
import { MAX_MONITORS } from "../../core/limits.ts";
import { pollInterval, useAll, useGet } from "../data.ts";
import { signOut, useSession } from "../session/session.ts";
import { Captioned } from "../ui/layout.tsx";

const SECTIONS = [
  ["Runs", "/runs", BeakerIcon],
  ["Judges", "/judges", LawIcon],
  ["Datasets", "/datasets", DatabaseIcon],
  ["Logs", "/logs", CommentDiscussionIcon],
  ["Monitors", "/monitors", PulseIcon],
  ["Suites", "/suites", ChecklistIcon],
  ["Templates", "/templates", FileIcon],
  ["Approvals", "/approvals", VerifiedIcon],
  ["Audit", "/audit", LogIcon],
  ["Settings", "/settings", GearIcon],
] as const;

export function Navigation({ page }: { page: string }) {
  const { workspace, can } = useSession();
  const mayRead = can("evals:read");
  return (
    <nav aria-label="Main">
      {mayRead && <ProjectSwitch />}
      {SECTIONS.filter(([, href]) => mayRead || href === "/settings").map(([label, href, Icon]) => (
        <Link key={href} href={href} className="nav-item" aria-current={page.startsWith(href) ? "page" : undefined}>
          <Icon size={17} />
          {label}
          {href === "/approvals" && mayRead && <PendingCount />}
          {href === "/monitors" && mayRead && <TroubledCount />}
        </Link>
      ))}
      <div className="nav-foot">
        <a href="/docs" className="nav-item">
          <BookIcon size={17} />
          API reference
        </a>
        <SchemeSwitch />
        <button type="button" className="nav-item" onClick={() => signOut()}>
          <SignOutIcon size={17} />
          Sign out
        </button>
        <div className="identity">
          <Captioned caption={workspace.name}>{workspace.caller.actor}</Captioned>
        </div>
      </div>
    </nav>
  );
}

function ProjectSwitch() {
  const { projectId, setProjectId } = useSession();
  const { data: projects = [] } = useAll("/v1/projects", {});
  if (projects.length < 2) return null;
  const choices = projects.map(({ id, name }) => ({ value: id, label: name }));
  return (
    <NativeSelect
      aria-label="Project"
      mb="xs"
      data={choices}
      value={projectId}
      onChange={({ target }) => setProjectId(target.value)}
    />
  );
}

function PendingCount() {
  const request = { query: { status: "pending" as const, limit: 9 } };
  const { data: pending } = useGet("/v1/approvals", request, { refetchInterval: pollInterval(false) });
  if (!pending?.data.length) return null;
  return <span className="nav-count">{`${pending.data.length}${pending.next_cursor ? "+" : ""} open`}</span>;
}

function TroubledCount() {
  const request = { query: { project_id: useSession().projectId, limit: MAX_MONITORS } };
  const { data: monitors } = useGet("/v1/monitors", request, { refetchInterval: pollInterval(false) });
  const states = Map.groupBy(monitors?.data ?? [], ({ state }) => state);
  const worst = (["alerting", "broken"] as const).find((state) => states.has(state));
  return worst && <span className="nav-count">{`${states.get(worst)?.length} ${worst}`}</span>;
}

function SchemeSwitch() {
  const { setColorScheme } = useMantineColorScheme();
  const isDark = useComputedColorScheme() === "dark";
  return (
    <button type="button" className="nav-item" onClick={() => setColorScheme(isDark ? "light" : "dark")}>
      {isDark ? <SunIcon size={17} /> : <MoonIcon size={17} />}
      {isDark ? "Light theme" : "Dark theme"}
    </button>
  );
}
