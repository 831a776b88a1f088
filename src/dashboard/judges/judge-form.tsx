import { Textarea, TextInput } from "@mantine/core";
import { useForm } from "@mantine/form";
import { useLocation } from "wouter";
import type { Criterion } from "../../client/index.ts";
import { useSession } from "../session/session.ts";
import { Form } from "../ui/form.tsx";
import { ModelPicker } from "../ui/pickers.tsx";
import { Notice } from "../ui/status.tsx";

/** Creates a judge, or edits the one that it is given. */
export function JudgeForm({ judge, onDone }: { judge?: Criterion; onDone(): void }) {
  const { api, projectId } = useSession();
  const [, navigate] = useLocation();
  const { name = "", judge_prompt = "", judge_model = "", population } = judge ?? {};
  const form = useForm({ initialValues: { name, judge_prompt, judge_model, population: population ?? "" } });
  async function submit() {
    const body = { ...form.values, population: form.values.population || null };
    if (judge) await api.patch("/v1/criteria/{id}", { params: { id: judge.id }, body });
    else navigate(`/judges/${(await api.criteria.create({ ...body, project_id: projectId })).id}`);
  }
  const voidsCalibration = judge?.calibration && ["judge_prompt", "judge_model", "population"].some(form.isDirty);
  return (
    <Form label={judge ? "Save" : "Create the judge"} submit={submit} onDone={onDone}>
      <TextInput label="Name" required data-autofocus {...form.getInputProps("name")} />
      <Textarea
        label="Prompt"
        description="What makes an answer pass? Ask one thing."
        required
        rows={5}
        resize="vertical"
        {...form.getInputProps("judge_prompt")}
      />
      <div className="fields">
        <ModelPicker label="Model" required {...form.getInputProps("judge_model")} />
        <TextInput label="Tag of its traffic" placeholder="Any" {...form.getInputProps("population")} />
      </div>
      {voidsCalibration && <Notice>This change voids the calibration. The labels stay.</Notice>}
    </Form>
  );
}
