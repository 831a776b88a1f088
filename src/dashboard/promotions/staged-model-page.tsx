import type { Model, StagedPin } from "../../client/index.ts";
import { ifAsShown, pollInterval, readForEdit, useGet } from "../data.ts";
import { useSession } from "../session/session.ts";
import { ConfirmButton } from "../ui/buttons.tsx";
import { moment } from "../ui/format.ts";
import { Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { PinChange, VoidedJudges } from "./change.tsx";
import { Promoting } from "./promoting.tsx";
import { WHILE_SUITES_RUN } from "./suite-standings.tsx";

export const stagedModelHref = (name: string) => `/settings/models/${name}/staged`;

export function StagedModelPage({ id: name }: { id: string }) {
  const query = useGet("/v1/models/{name}", { params: { name } }, { refetchInterval: pollInterval(false) });
  return (
    <Page title={`Change ${name}`} back={["Models", "/settings/models"]}>
      <Loaded query={query}>
        {(model) =>
          model.staged ? (
            // Another staged change closes any dialog that was opened about this one.
            <Staged key={model.staged.id} model={model} staged={model.staged} />
          ) : (
            <Section title="Nothing is staged" about="This is what production uses.">
              <PinChange from={model} to={model} api_key_changed={false} />
            </Section>
          )
        }
      </Loaded>
    </Page>
  );
}

function Staged({ model, staged }: { model: Model; staged: StagedPin }) {
  const { api } = useSession();
  const { name } = model;
  const params = { name };
  const readiness = useGet("/v1/models/{name}/readiness", { params }, WHILE_SUITES_RUN);

  /** Headers that make a write fail unless what is staged is what this page shows. */
  const ifStillStaged = async () =>
    ifAsShown(await readForEdit(api, "/v1/models/{name}", { params }), (current) => current.staged?.id === staged.id);
  const discard = (
    <ConfirmButton
      label="Discard"
      title="Discard the staged change?"
      scope="admin"
      size="xs"
      consequence="Production stays as it is. A request for this change can then no longer be approved."
      perform={async () => api.delete("/v1/models/{name}/staged", { params, headers: await ifStillStaged() })}
    />
  );
  return (
    <div className="with-aside">
      <Section
        title="The staged change"
        about={`By ${staged.actor}, ${moment(staged.staged_at)}. Production does not use it yet.`}
        actions={discard}
      >
        <PinChange from={model} to={staged.pin} api_key_changed={staged.api_key_changed} />
        <VoidedJudges from={model} to={staged.pin} />
      </Section>
      <Promoting
        readiness={readiness}
        trial={{ staged: true }}
        called={name}
        isAskedBy={(promotion) => promotion.kind === "model" && promotion.staged_id === staged.id}
        promote={async ({ headers, ...request }) =>
          api.post("/v1/models/{name}/promote", {
            ...request,
            params,
            headers: { ...headers, ...(await ifStillStaged()) },
          })
        }
      />
    </div>
  );
}
