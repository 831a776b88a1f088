import { Text } from "@mantine/core";
import { useForm } from "@mantine/form";
import type { Criterion } from "../../client/index.ts";
import { useSession } from "../session/session.ts";
import { Form } from "../ui/form.tsx";
import { Picker } from "../ui/pickers.tsx";
import { useLabelCounts } from "./label-counts.ts";

export function CalibrateForm({ judge, onDone }: { judge: Criterion; onDone(): void }) {
  const { api } = useSession();
  const form = useForm({ initialValues: { dataset_id: "", template_id: "" } });
  const { dataset_id, template_id } = form.values;
  const body = dataset_id ? { dataset_id, template_id: template_id || undefined } : {};
  const logs = `The labelled logs (${useLabelCounts(judge.id) ?? "…"})`;
  return (
    <Form label="Start calibrating" submit={() => api.criteria.calibrate(judge.id, body)} onDone={onDone}>
      <Text>{judge.judge_model} grades each labelled answer once, and its verdicts are set against the labels.</Text>
      <Picker
        label="Labelled answers"
        description="A dataset needs the fields output and label."
        of="/v1/evals/datasets"
        projectId={judge.project_id}
        none={logs}
        {...form.getInputProps("dataset_id")}
      />
      {dataset_id && (
        <Picker
          label="Template"
          of="/v1/templates"
          projectId={judge.project_id}
          none="None"
          {...form.getInputProps("template_id")}
        />
      )}
    </Form>
  );
}
