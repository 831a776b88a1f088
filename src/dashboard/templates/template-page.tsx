import { NativeSelect } from "@mantine/core";
import { useState } from "react";
import type { Template } from "../../client/index.ts";
import { useGet } from "../data/queries.ts";
import { useProjectOf } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { moment } from "../ui/format.ts";
import { Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Publishing } from "./publishing.tsx";
import { TemplateDiff } from "./template-diff.tsx";
import { TemplateForm } from "./template-form.tsx";

export function TemplatePage({ id }: { id: string }) {
  const query = useGet("/v1/templates/{id}", { params: { id } });
  useProjectOf(query.data);
  const newVersion = query.data && (
    <DialogButton label="New version" scope="evals:write" variant="default">
      {(close) => <TemplateForm template={query.data} onDone={close} />}
    </DialogButton>
  );
  return (
    <Page
      title={query.data?.name ?? "Template"}
      about={<code>{id}</code>}
      back={["Templates", "/templates"]}
      actions={newVersion}
    >
      <Loaded query={query}>{(template) => <Versions key={template.version} {...template} />}</Loaded>
    </Page>
  );
}

function Versions({ id, version: latest, published_version: published }: Template) {
  const [version, setVersion] = useState(latest);
  const { data: shown } = useGet("/v1/templates/{id}/versions/{version}", { params: { id, version: String(version) } });
  const choices = Array.from({ length: latest }, (_, age) => latest - age).map((number) => ({
    value: String(number),
    label: `Version ${number}${number === published ? " (published)" : ""}`,
  }));
  const base = version === published ? null : (published ?? (version - 1 || null));
  const picker = (
    <NativeSelect
      aria-label="Version"
      size="xs"
      data={choices}
      value={version}
      onChange={({ target }) => setVersion(Number(target.value))}
    />
  );
  return (
    <div className="with-aside">
      <Section
        title={base ? `Changes from version ${base} to ${version}` : `Version ${version}`}
        about={shown && `Written by ${shown.actor}, ${moment(shown.created_at)}`}
        actions={picker}
      >
        <TemplateDiff id={id} base={base} version={version} />
      </Section>
      <Section title="Publishing">
        <Publishing key={version} id={id} version={version} isPublished={version === published} />
      </Section>
    </div>
  );
}
