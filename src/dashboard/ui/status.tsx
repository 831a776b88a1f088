import {
  Ban,
  CircleCheck,
  CircleHelp,
  CircleMinus,
  CircleX,
  Clock,
  Info,
  type LucideIcon,
  TriangleAlert,
} from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";

/** Only `good` is green, and only a pass or its like may have it. Each tone has a shape too, for those who see no hue. */
const ICONS = {
  good: CircleCheck,
  bad: CircleX,
  unsure: CircleHelp,
  warning: TriangleAlert,
  refused: Ban,
  waiting: Clock,
  neutral: CircleMinus,
  info: Info,
} satisfies Record<string, LucideIcon>;
export type Tone = keyof typeof ICONS;

export interface Standing {
  tone: Tone;
  label: string;
}

export function Status({ tone, label }: Standing) {
  const Icon = ICONS[tone];
  return (
    <span className="status" data-tone={tone}>
      <Icon size={14} />
      {label}
    </span>
  );
}

/** The headline of a page or a report. A tentative one is drawn in outline. */
export function Banner(props: Standing & { name: string; tentative?: boolean; children: ReactNode }) {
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

/** The API's remedy is a request, and here it is a switch. */
const CONTENT_NOT_KEPT = (
  <>
    Without logging, a run's answers and the judge's reasons are deleted when it ends. To keep those of later runs, turn
    it on in <Link href="/settings/logging">Settings</Link>.
  </>
);

export function Warnings({ warnings }: { warnings: { code: string; message: string }[] }) {
  return warnings.map(({ code, message }) => (
    <Notice key={message}>{code === "content_not_kept" ? CONTENT_NOT_KEPT : message}</Notice>
  ));
}
