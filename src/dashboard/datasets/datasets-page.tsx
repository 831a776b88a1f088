import { Button, Checkbox, Stack, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useRef, useState } from "react";
import { Link } from "wouter";
import type { ReplyOf } from "../../client/index.ts";
import { asTextFile } from "../../core/cases/workbook.ts";
import { counted } from "../../core/gate/wording.ts";
import { type Once, usePages } from "../data.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { Warnings } from "../ui/errors.tsx";
import { Form } from "../ui/form.tsx";
import { count, moment } from "../ui/format.ts";
import { Captioned, Facts, Page } from "../ui/layout.tsx";
import { EmptyProject, Paged } from "../ui/loaded.tsx";
import { Notice } from "../ui/status.tsx";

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

type Uploaded = ReplyOf<"post", "/v1/evals/datasets">;

const NO_COLUMNS = { id: "", input: "", expected: "", rubric: "", output: "", label: "" };

function UploadForm() {
  const { api, projectId } = useSession();
  const [uploaded, setUploaded] = useState<Uploaded>();
  const fileField = useRef<HTMLInputElement>(null);
  const form = useForm({
    initialValues: { name: "", tag: "", sheet: "", header: "", hasHeader: false, columns: NO_COLUMNS },
  });
  async function upload(once: Once) {
    const { name, tag, sheet, header, hasHeader, columns } = form.values;
    const file = fileField.current?.files?.[0] as File;
    return api.evals.datasets.upload(
      {
        ...(await asTextFile(file, file.name, sheet || undefined)),
        project_id: projectId,
        name: name || undefined,
        tag: tag || undefined,
        columns: {
          ...Object.fromEntries(Object.entries(columns).filter(([, column]) => column)),
          header: hasHeader || (header ? header.split(",") : undefined),
        },
      },
      once,
    );
  }
  if (uploaded) return <UploadSummary {...uploaded} />;
  return (
    <Form label="Upload" form={form} submit={upload} onDone={setUploaded}>
      <TextInput
        ref={fileField}
        type="file"
        label="File"
        description="JSONL, JSON, CSV, TSV or an .xlsx workbook."
        required
      />
      <div className="fields">
        <TextInput label="Name" placeholder="The file's" {...form.getInputProps("name")} />
        <TextInput label="Tag" placeholder="None" {...form.getInputProps("tag")} />
        <TextInput label="Sheet" placeholder="A workbook's only one" {...form.getInputProps("sheet")} />
      </div>
      <details>
        <summary>My columns have other names</summary>
        <div className="fields">
          {Object.keys(NO_COLUMNS).map((field) => (
            <TextInput
              key={field}
              label={`Column of ${field}`}
              placeholder={field}
              {...form.getInputProps(`columns.${field}`)}
            />
          ))}
          <TextInput
            label="Columns, if there is no header"
            placeholder="input, expected"
            disabled={form.values.hasHeader}
            {...form.getInputProps("header")}
          />
          <Checkbox label="The first row is the header" {...form.getInputProps("hasHeader", { type: "checkbox" })} />
        </div>
      </details>
    </Form>
  );
}

/** How the file was understood. Only the upload's own reply says so. */
function UploadSummary({ id, case_count, fields, variables, ignored_fields, warnings }: Uploaded) {
  return (
    <Stack>
      <Notice tone="good" role="alert">
        Uploaded {counted(case_count, "case")}.
      </Notice>
      <Warnings warnings={warnings} />
      <Facts
        facts={{ Fields: fields.join(", "), Variables: variables.join(", "), Ignored: ignored_fields.join(", ") }}
      />
      <Button component={Link} href={`/datasets/${id}`} ml="auto" autoFocus>
        See the cases
      </Button>
    </Stack>
  );
}
