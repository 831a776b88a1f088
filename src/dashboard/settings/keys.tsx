import type { Key } from "../../client/index.ts";
import { usePages } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { ConfirmButton, DialogButton } from "../ui/buttons.tsx";
import { DataTable } from "../ui/data-table.tsx";
import { moment } from "../ui/format.ts";
import { Captioned, Empty, Section } from "../ui/layout.tsx";
import { Paged } from "../ui/loaded.tsx";
import { KeyForm } from "./key-form.tsx";

export function Keys() {
  const { api } = useSession();
  const keys = usePages("/v1/keys", {});
  const issue = (
    <DialogButton label="Issue a key" scope="admin">
      {() => <KeyForm />}
    </DialogButton>
  );
  const revoke = ({ id, actor }: Key) => (
    <ConfirmButton
      label="Revoke"
      title={`Revoke this key of ${actor}?`}
      aria-label={`Revoke the key of ${actor}`}
      scope="admin"
      size="xs"
      consequence="It stops working within seconds, for good. If you are signed in with it, you will be signed out."
      perform={() => api.delete("/v1/keys/{id}", { params: { id } })}
    />
  );
  const empty = (
    <Empty title="No keys but the root key">
      Issue one for each person and service, so the log can tell them apart.
    </Empty>
  );
  return (
    <Section title="Keys" about="Each names its actor in the audit log." actions={issue}>
      <Paged query={keys} empty={empty}>
        {(rows) => (
          <DataTable
            name="Keys"
            rows={rows}
            rowKey={({ id }) => id}
            columns={[
              { title: "Actor", cell: ({ actor, id }) => <Captioned caption={id}>{actor}</Captioned> },
              { title: "Scopes", cell: ({ scopes }) => scopes.join(", ") },
              {
                title: "Issued",
                cell: (key) => <Captioned caption={`by ${key.issued_by}`}>{moment(key.created_at)}</Captioned>,
              },
              { title: "Actions", end: true, cell: revoke },
            ]}
          />
        )}
      </Paged>
    </Section>
  );
}
