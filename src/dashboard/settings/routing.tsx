import { NativeSelect } from "@mantine/core";
import { useForm } from "@mantine/form";
import { Link, useLocation } from "wouter";
import type { RoutingPolicy } from "../../client/index.ts";
import { useGet, usePages } from "../data.ts";
import { STRATEGIES } from "../promotions/change.tsx";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { Form } from "../ui/form.tsx";
import { moment } from "../ui/format.ts";
import { Captioned, Empty, Section } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { ModelsPicker } from "../ui/pickers.tsx";
import { Status } from "../ui/status.tsx";

export function Routing() {
  const { projectId } = useSession();
  const policies = usePages("/v1/routing_policies", { query: { project_id: projectId } });
  const { data: project } = useGet("/v1/projects/{id}", { params: { id: projectId } });
  const add = (
    <DialogButton label="New policy" scope="admin">
      {() => <PolicyForm />}
    </DialogButton>
  );
  const empty = <Empty title="No policies in this project">Choose New policy, and list the models to try.</Empty>;
  const title = ({ id, models, strategy }: RoutingPolicy) => (
    <Captioned caption={STRATEGIES[strategy]}>
      <Link href={`/settings/routing/${id}`}>{models.join(", ")}</Link>
    </Captioned>
  );
  const use = ({ id }: RoutingPolicy) =>
    project && (id === project.routing_policy_id ? <Status tone="info" label="Live" /> : "Not in use");
  return (
    <Section
      title="Routing"
      about="In this project, a call for the model “auto” tries the live policy's models until one answers."
      actions={add}
    >
      <Paged query={policies} empty={empty}>
        {(rows) => (
          <DataTable
            name="Policies"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Policy", cell: title },
              { title: "Status", cell: use },
              { title: "Made", cell: ({ created_at }) => moment(created_at) },
            ]}
          />
        )}
      </Paged>
    </Section>
  );
}

function PolicyForm() {
  const { api, projectId } = useSession();
  const [, navigate] = useLocation();
  const form = useForm<Pick<RoutingPolicy, "models" | "strategy">>({
    initialValues: { models: [], strategy: "ordered" },
  });
  return (
    <Form
      label="Save as a draft"
      form={form}
      submit={(once) => api.post("/v1/routing_policies", { body: { ...form.values, project_id: projectId }, ...once })}
      onDone={({ id }) => navigate(`/settings/routing/${id}`)}
    >
      <ModelsPicker
        label="Models"
        description="Production uses the policy only once you make it live."
        {...form.getInputProps("models")}
      />
      <NativeSelect
        label="Try them"
        data={Object.entries(STRATEGIES).map(([value, label]) => ({ value, label }))}
        {...form.getInputProps("strategy")}
      />
    </Form>
  );
}
