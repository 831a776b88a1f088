import { Link } from "wouter";
import type { TemplateSummary } from "../../client/index.ts";
import { usePages } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { EmptyProject } from "../ui/empty-project.tsx";
import { moment } from "../ui/format.ts";
import { Page } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { TemplateForm } from "./template-form.tsx";

export function TemplatesPage() {
  const { projectId } = useSession();
  const templates = usePages("/v1/templates", { query: { project_id: projectId } });
  const newTemplate = (
    <DialogButton label="New template" scope="evals:write">
      {(close) => <TemplateForm onDone={close} />}
    </DialogButton>
  );
  const empty = (
    <EmptyProject of="/v1/templates" noun="templates">
      Choose New template to put a prompt under version control.
    </EmptyProject>
  );
  return (
    <Page
      title="Templates"
      about="Versioned prompts. Production uses only the published version."
      actions={newTemplate}
    >
      <Paged query={templates} empty={empty}>
        {(rows) => (
          <DataTable
            name="Templates"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Template", cell: ({ id, name }) => <Link href={`/templates/${id}`}>{name}</Link> },
              { title: "Published", cell: published },
              { title: "Latest", cell: ({ version, status }) => `Version ${version}, ${status}` },
              { title: "Created", cell: ({ created_at }) => moment(created_at) },
            ]}
          />
        )}
      </Paged>
    </Page>
  );
}

const published = ({ published_version }: TemplateSummary) =>
  published_version === null ? <span className="dimmed">None yet</span> : `Version ${published_version}`;
