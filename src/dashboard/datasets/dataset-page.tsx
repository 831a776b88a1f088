import { Stack } from "@mantine/core";
import { useLocation } from "wouter";
import type { Case, Dataset, Output } from "../../client/index.ts";
import { useGet, usePages } from "../data.ts";
import { NewRunButton } from "../runs/run-form.tsx";
import { useProjectOf, useSession } from "../session/session.ts";
import { ConfirmButton } from "../ui/buttons.tsx";
import { asText, count, moment } from "../ui/format.ts";
import { Facts, Page, Section } from "../ui/layout.tsx";
import { Loaded, Paged } from "../ui/loaded.tsx";
import { NeedsScope } from "../ui/status.tsx";
import { Passage, Transcript } from "../ui/transcript.tsx";
import { fieldNames } from "./columns.ts";

export function DatasetPage({ id }: { id: string }) {
  const { api } = useSession();
  const [, navigate] = useLocation();
  const query = useGet("/v1/evals/datasets/{id}", { params: { id } });
  useProjectOf(query.data);
  const erase = (
    <ConfirmButton
      label="Erase"
      title="Erase this dataset?"
      scope="evals:write"
      consequence="Its cases are erased for good, with every copy in transcripts and reports. Results and proofs stay valid."
      perform={() => api.delete("/v1/evals/datasets/{id}", { params: { id } }).then(() => navigate("/datasets"))}
    />
  );
  const actions = query.data && (
    <>
      {erase}
      <NewRunButton given={{ dataset_id: id }} />
    </>
  );
  return (
    <Page title={query.data?.name ?? "Dataset"} back={["Datasets", "/datasets"]} actions={actions}>
      <Loaded query={query}>{(dataset) => <Contents {...dataset} />}</Loaded>
    </Page>
  );
}

function Contents({ id, case_count, tag, region, created_at, digest }: Dataset) {
  const facts = { Cases: count(case_count), Tag: tag, "Stored in": region, Uploaded: moment(created_at) };
  return (
    <>
      <div className="card">
        <Facts facts={{ ...facts, Id: <code>{id}</code>, Digest: <code>{digest}</code> }} />
      </div>
      <Section title="Cases" about="As Assay understood them.">
        <NeedsScope scope="content:read" what="the cases">
          <Cases id={id} />
        </NeedsScope>
      </Section>
    </>
  );
}

function Cases({ id }: { id: string }) {
  const cases = usePages("/v1/evals/datasets/{id}/cases", { params: { id } });
  return (
    <Paged query={cases} empty={null}>
      {(items) => items.map((item) => <CaseRow key={item.id} {...item} />)}
    </Paged>
  );
}

function CaseRow({ id, input, output, outputs, metadata, ...rest }: Case) {
  return (
    <article className="well case" aria-label={id}>
      <Passage label="Id" text={id} />
      <Stack gap="xs">
        <Input input={input} />
        {Object.entries(metadata ?? {}).map(([key, value]) => (
          <div key={key} className="caption">
            {key}: {asText(value)}
          </div>
        ))}
      </Stack>
      <Stack gap="xs">
        {Object.entries(rest).map(([field, value]) => (
          <Passage key={field} label={fieldNames([field])} text={asText(value)} />
        ))}
        {output !== undefined && <StoredAnswer label="Answer" output={output} />}
        {Object.entries(outputs ?? {}).map(([name, each]) => (
          <StoredAnswer key={name} label={`Answer: ${name}`} output={each} />
        ))}
      </Stack>
    </article>
  );
}

/** The answer itself, with all else that the application supplied folded away. */
function StoredAnswer({ label, output }: { label: string; output: Output }) {
  const { answer, error, ...rest } =
    typeof output === "string" || "role" in output ? { answer: output, error: undefined } : output;
  return (
    <div>
      <Passage label={label} text={answer === undefined ? `Error: ${error}` : asText(answer)} />
      {Object.keys(rest).length > 0 && (
        <details className="folded">
          <summary>With {Object.keys(rest).join(", ")}</summary>
          <Passage label="" text={asText(rest)} />
        </details>
      )}
    </div>
  );
}

function Input({ input }: Pick<Case, "input">) {
  if (Array.isArray(input)) return <Transcript messages={input} />;
  if (typeof input === "string") return <Passage label="Question" text={input} />;
  return Object.entries(input).map(([name, value]) => (
    <Passage key={name} label={`Variable ${name}`} text={asText(value)} />
  ));
}
