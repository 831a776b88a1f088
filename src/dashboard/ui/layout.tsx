import { Group, Stack, Text, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { ChevronLeftIcon } from "@primer/octicons-react";
import { Fragment, type ReactNode } from "react";
import { Link } from "wouter";

interface Headed {
  title: string;
  about?: ReactNode;
  actions?: ReactNode;
  children?: ReactNode;
}

function Heading({ order, title, about, actions }: Headed & { order: 1 | 2 }) {
  return (
    <Group justify="space-between" align="flex-start" gap="sm">
      <div className="heading">
        <Title order={order}>{title}</Title>
        {about && <Text c="dimmed">{about}</Text>}
      </div>
      {actions && <Group gap="xs">{actions}</Group>}
    </Group>
  );
}

export function Page({ back, children, ...heading }: Headed & { back?: [label: string, href: string] }) {
  useDocumentTitle(`${heading.title} · Assay`);
  return (
    <Stack gap="lg">
      <div>
        {back && (
          <Link href={back[1]} className="back">
            <ChevronLeftIcon size={16} />
            {back[0]}
          </Link>
        )}
        <Heading order={1} {...heading} />
      </div>
      {children}
    </Stack>
  );
}

export function Section({ children, ...heading }: Headed) {
  return (
    <Stack component="section" className="card" aria-label={heading.title}>
      <Heading order={2} {...heading} />
      {children}
    </Stack>
  );
}

/** Says what is missing, and what to do next. */
export function Empty({ title, children }: { title: string; children: ReactNode }) {
  return (
    <div className="empty">
      <Text fw={600}>{title}</Text>
      <Text c="dimmed">{children}</Text>
    </div>
  );
}

/** Names and values. A fact without a value is left out. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }) {
  const known = Object.entries(facts).filter(([, value]) => value || value === 0);
  return (
    <dl className="facts">
      {known.map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

/** A name with a quieter line under it. */
export function Captioned({ children, caption }: { children: ReactNode; caption: ReactNode }) {
  return (
    <>
      <div>{children}</div>
      <div className="caption">{caption}</div>
    </>
  );
}

export function Brand() {
  const icon = document.querySelector<HTMLLinkElement>("link[rel=icon]")?.href;
  return (
    <div className="brand">
      <img src={icon} alt="" width={26} height={26} />
      Assay
    </div>
  );
}
