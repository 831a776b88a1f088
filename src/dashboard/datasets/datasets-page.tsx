import { Link } from "wouter";
import { usePages } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { EmptyProject } from "../ui/empty-project.tsx";
import { count, moment } from "../ui/format.ts";
import { Captioned, Page } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { UploadForm } from "./upload-form.tsx";

export function DatasetsPage() {
  const { projectId } = useSession();
  const datasets = usePages("/v1/evals/datasets", { query: { project_id: projectId } });
  const upload = (
    <DialogButton label="Upload a dataset" scope="evals:write">
      {() => <UploadForm />}
    </DialogButton>
  );
  const empty = (
    <EmptyProject of="/v1/evals/datasets" noun="datasets">
      Upload a JSONL or CSV file with a case on each line, such as{" "}
      <code>{'{"input": "What is 2 + 2?", "expected": "4"}'}</code>
    </EmptyProject>
  );
  return (
    <Page title="Datasets" about="Fixed sets of cases. Once uploaded, one never changes." actions={upload}>
      <Paged query={datasets} empty={empty}>
        {(rows) => (
          <DataTable
            name="Datasets"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              {
                title: "Dataset",
                cell: ({ id, name, tag }) => (
                  <Captioned caption={tag && `Tagged ${tag}`}>
                    <Link href={`/datasets/${id}`}>{name}</Link>
                  </Captioned>
                ),
              },
              { title: "Cases", end: true, cell: ({ case_count }) => count(case_count) },
              { title: "Fields", cell: ({ fields }) => fields.join(", ") },
              { title: "Uploaded", cell: ({ created_at }) => moment(created_at) },
            ]}
          />
        )}
      </Paged>
    </Page>
  );
}
