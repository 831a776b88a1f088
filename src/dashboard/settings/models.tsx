import { Group, Stack } from "@mantine/core";
import { Link } from "wouter";
import type { Model } from "../../client/index.ts";
import { ifAsShown, readForEdit, usePages } from "../data.ts";
import { JudgesAffected } from "../judges/judges-affected.tsx";
import { stagedModelHref } from "../promotions/staged-model-page.tsx";
import { useSession } from "../session/session.ts";
import { ConfirmButton, DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { dollars } from "../ui/format.ts";
import { Captioned, Empty, Section } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { ModelForm } from "./model-form.tsx";

export function Models() {
  const isAdmin = useSession().can("admin");
  const models = usePages("/v1/models", {});
  const add = (
    <DialogButton label="Add a model" scope="admin">
      {(close) => <ModelForm onDone={close} />}
    </DialogButton>
  );
  const empty = <Empty title="No models yet">Choose Add a model, and give its provider and key.</Empty>;
  return (
    <Section title="Models" about="Each is a stable name for one upstream model." actions={add}>
      <Paged query={models} empty={empty}>
        {(rows) => (
          <DataTable
            name="Models"
            rows={rows}
            rowKey={({ name }) => name}
            columns={[
              { title: "Name", cell: title },
              {
                title: "Upstream",
                cell: (model) => (
                  <Captioned caption={model.base_url ?? model.provider}>{model.upstream_model}</Captioned>
                ),
              },
              { title: "Region", cell: ({ region }) => region },
              {
                title: "A million tokens",
                cell: ({ price }) => (price ? `${dollars(price.input)} in, ${dollars(price.output)} out` : "No price"),
              },
              isAdmin && { title: "Actions", end: true, cell: (model) => <Actions model={model} /> },
            ]}
          />
        )}
      </Paged>
    </Section>
  );
}

const title = ({ name, staged }: Model) => (
  <Captioned caption={staged && <Link href={stagedModelHref(name)}>A change is staged</Link>}>{name}</Captioned>
);

function Actions({ model }: { model: Model }) {
  const { api } = useSession();
  const { name } = model;
  async function remove() {
    const params = { name };
    const read = await readForEdit(api, "/v1/models/{name}", { params });
    const headers = ifAsShown(read, ({ updated_at }) => updated_at === model.updated_at);
    await api.delete("/v1/models/{name}", { params, headers });
  }
  return (
    <Group gap="xs" display="inline-flex" wrap="nowrap">
      <DialogButton
        label="Edit"
        title={`Edit ${name}`}
        aria-label={`Edit ${name}`}
        scope="admin"
        variant="default"
        size="xs"
      >
        {(close) => <ModelForm model={model} onDone={close} />}
      </DialogButton>
      <ConfirmButton
        label="Delete"
        title={`Delete ${name}?`}
        aria-label={`Delete ${name}`}
        scope="admin"
        size="xs"
        consequence={
          <Stack gap="sm">
            Calls that name it will fail, and its saved key is dropped. Finished runs keep their record of it.
            <JudgesAffected
              name={name}
              consequence="These judges use it. They will stop working, and lose their trust:"
            />
          </Stack>
        }
        perform={remove}
      />
    </Group>
  );
}
