import {
  AlertIcon,
  CheckCircleIcon,
  CircleSlashIcon,
  ClockIcon,
  InfoIcon,
  NoEntryIcon,
  type Icon as Octicon,
  QuestionIcon,
  XCircleIcon,
} from "@primer/octicons-react";
import type { ReactNode } from "react";
import { type Scope, useSession } from "../session/session.ts";

/** Only `good` is green: use it only for a pass or a success. Each tone also has an icon, for colour-blind users. */
const ICONS = {
  good: CheckCircleIcon,
  bad: XCircleIcon,
  unsure: QuestionIcon,
  warning: AlertIcon,
  refused: CircleSlashIcon,
  waiting: ClockIcon,
  neutral: NoEntryIcon,
  info: InfoIcon,
} satisfies Record<string, Octicon>;
export type Tone = keyof typeof ICONS;

export interface StatusLabel {
  tone: Tone;
  label: string;
}

export function Status({ tone, label }: StatusLabel) {
  const Icon = ICONS[tone];
  return (
    <span className="status" data-tone={tone}>
      <Icon size={14} />
      {label}
    </span>
  );
}

/** The headline of a page or a report. A tentative one is drawn in outline. */
export function Banner(props: StatusLabel & { name: string; tentative?: boolean; children: ReactNode }) {
  const Icon = ICONS[props.tone];
  return (
    <section className="banner" aria-label={props.name} data-tone={props.tone} data-tentative={props.tentative}>
      <Icon size={28} />
      <div>
        <p className="banner-title">{props.label}</p>
        {props.children}
      </div>
    </section>
  );
}

export function Notice({ tone = "warning", role, children }: { tone?: Tone; role?: "alert"; children: ReactNode }) {
  const Icon = ICONS[tone];
  return (
    <div className="notice" data-tone={tone} role={role}>
      <Icon size={16} />
      <div>{children}</div>
    </div>
  );
}

/** Shows its children if the key has the scope, and otherwise says what it would take to see `what`. */
export function NeedsScope({ scope, what, children }: { scope: Scope; what: string; children?: ReactNode }) {
  if (useSession().can(scope)) return children;
  return (
    <Notice tone="info">
      To see {what}, sign in with a key that has the scope <code>{scope}</code>. An admin can issue one.
    </Notice>
  );
}
