import { Link } from "wouter";
import { usePages } from "../data.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { count, moment } from "../ui/format.ts";
import { Captioned, Page } from "../ui/layout.tsx";
import { EmptyProject, Paged } from "../ui/loaded.tsx";
import { fieldNames } from "./columns.ts";
import { UploadForm } from "./upload-form.tsx";

export function DatasetsPage() {
  const { projectId } = useSession();
  const datasets = usePages("/v1/evals/datasets", { query: { project_id: projectId } });
  const upload = (
    <DialogButton label="Upload a dataset" scope="evals:write" width={780}>
      {() => <UploadForm />}
    </DialogButton>
  );
  const empty = (
    <EmptyProject of="/v1/evals/datasets" noun="datasets">
      Upload a spreadsheet with a case in each row: a question, and any answers that you already have. CSV and JSONL
      work too.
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
              { title: "Fields", cell: ({ fields }) => fieldNames(fields) },
              { title: "Uploaded", cell: ({ created_at }) => moment(created_at) },
            ]}
          />
        )}
      </Paged>
    </Page>
  );
}
