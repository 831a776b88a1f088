import { Button, Checkbox, Group, NativeSelect, Stack, Text, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "wouter";
import type { ReplyOf } from "../../client/index.ts";
import { asTextFile, SheetUnclear } from "../../core/cases/workbook.ts";
import { counted } from "../../core/gate/wording.ts";
import type { Once } from "../data.ts";
import { NewRunButton } from "../runs/run-form.tsx";
import { useSession } from "../session/session.ts";
import { DataTable } from "../ui/data-table.tsx";
import { Warnings } from "../ui/errors.tsx";
import { Form } from "../ui/form.tsx";
import { Facts } from "../ui/layout.tsx";
import { Notice } from "../ui/status.tsx";
import { type Column, choicesOf, fieldNames, fieldOf, type Preview, previewOf, type Use, withUse } from "./columns.ts";

type Uploaded = ReplyOf<"post", "/v1/evals/datasets">;

interface Source {
  file: File;
  sheet?: string;
  hasHeader?: boolean;
}

export function UploadForm() {
  const { api, projectId } = useSession();
  const [uploaded, setUploaded] = useState<Uploaded>();
  const [sheets, setSheets] = useState<string[]>([]);
  const form = useForm({ initialValues: { name: "", tag: "", columns: [] as Column[] } });
  const reading = useMutation({
    networkMode: "always",
    async mutationFn({ file, sheet, hasHeader }: Source) {
      const text = await asTextFile(file, file.name, sheet);
      return { text, preview: await previewOf(text.file, text.filename, hasHeader) };
    },
  });
  const { data, error, variables: source } = reading;

  function read(next: Source) {
    reading.mutate(next, {
      onSuccess: ({ preview }) => form.setFieldValue("columns", preview.columns),
      onError: (error) => error instanceof SheetUnclear && setSheets(error.sheets),
    });
  }
  function choose(file: File | undefined) {
    setSheets([]);
    if (file) read({ file });
    else reading.reset();
  }
  function upload(once: Once) {
    const { name, tag, columns } = form.values;
    const { text, preview } = data as NonNullable<typeof data>;
    const fields = {
      name: name || [source?.file.name, source?.sheet].filter(Boolean).join(", "),
      tag: tag || undefined,
    };
    return api.evals.datasets.upload(
      { ...text, ...fields, project_id: projectId, columns: choicesOf({ ...preview, columns }) },
      once,
    );
  }

  if (uploaded) return <UploadSummary {...uploaded} />;
  return (
    <Form
      label="Upload"
      form={form}
      submit={upload}
      onDone={setUploaded}
      isWaiting={reading.isPending}
      refusal={error instanceof SheetUnclear ? null : error}
    >
      <TextInput
        type="file"
        label="File"
        description="An .xlsx workbook, CSV, TSV, JSONL or JSON, with a case in each row."
        required
        onChange={({ target }) => choose(target.files?.[0])}
      />
      {source && sheets.length > 0 && (
        <NativeSelect
          label="Sheet"
          required
          data={[{ value: "", label: "Choose one" }, ...sheets]}
          value={source.sheet ?? ""}
          onChange={({ target }) => read({ file: source.file, sheet: target.value || undefined })}
        />
      )}
      {source && data?.preview.table && (
        <Checkbox
          label="The first row names the columns"
          checked={data.preview.table.hasHeader}
          onChange={({ target }) => read({ ...source, hasHeader: target.checked })}
        />
      )}
      {data && form.values.columns.length > 0 && (
        <Columns columns={form.values.columns} onChange={(columns) => form.setFieldValue("columns", columns)} />
      )}
      <div className="fields">
        <TextInput label="Name" placeholder="The file's" {...form.getInputProps("name")} />
        <TextInput label="Tag" placeholder="None" {...form.getInputProps("tag")} />
      </div>
    </Form>
  );
}

const USES: { value: Use; label: string }[] = [
  { value: "input", label: "The question" },
  { value: "output", label: "An answer to test" },
  { value: "expected", label: "The expected answer" },
  { value: "slice", label: "A value to slice by" },
  { value: "label", label: "A person's pass or fail" },
  { value: "rubric", label: "The rubric" },
  { value: "id", label: "The id" },
];

const EXAMPLE_LENGTH = 200;

function Columns({ columns, onChange }: Pick<Preview, "columns"> & { onChange(columns: Column[]): void }) {
  const hasInput = columns.some(({ use }) => use === "input");
  function selectFor({ name, use, position }: Column & { position: number }) {
    const own = fieldOf(name);
    const rare =
      own && !USES.some(({ value }) => value === own) ? [{ value: own, label: `The ${fieldNames([own])}` }] : [];
    return (
      <NativeSelect
        aria-label={`What ${name} holds`}
        data={[{ value: "", label: hasInput ? "Not used" : "A template's variable" }, ...rare, ...USES]}
        value={use}
        onChange={({ target }) => onChange(withUse(columns, position, target.value as Use))}
      />
    );
  }
  return (
    <Stack gap="xs" className="file-columns">
      <Text c="dimmed">
        Say what each column holds. Several may hold answers, such as those of two versions of your application.
        {!hasInput && " Without a question, a run needs a template to make prompts from the variables."}
      </Text>
      <DataTable
        name="Columns"
        rows={columns.map((column, position) => ({ ...column, position }))}
        rowKey={({ position }) => position}
        columns={[
          { title: "Column", cell: ({ name }) => name },
          {
            title: "Example",
            cell: ({ example }) => <div className="example">{example.slice(0, EXAMPLE_LENGTH)}</div>,
          },
          { title: "Holds", cell: selectFor },
        ]}
      />
    </Stack>
  );
}

/** How the file was understood. Only the upload's own reply says so. */
function UploadSummary({ id, case_count, fields, variables, ignored_fields, warnings }: Uploaded) {
  return (
    <Stack>
      <Notice tone="good" role="alert">
        Uploaded {counted(case_count, "case")}.
      </Notice>
      <Warnings warnings={warnings.filter(({ code }) => code !== "fields_ignored")} />
      <Facts
        facts={{ Fields: fieldNames(fields), Variables: variables.join(", "), "Not used": ignored_fields.join(", ") }}
      />
      <Group gap="xs" justify="flex-end">
        <Button component={Link} href={`/datasets/${id}`} variant="default" autoFocus>
          See the cases
        </Button>
        <NewRunButton given={{ dataset_id: id }} />
      </Group>
    </Stack>
  );
}
