import { Button, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import type { Attestation } from "../../client/index.ts";
import { useGet } from "../data/queries.ts";
import { useSession } from "../session/session.ts";
import { ErrorMessage } from "../ui/error-message.tsx";
import { plural } from "../ui/format.ts";
import { Facts, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Banner } from "../ui/status.tsx";

export function Verification() {
  const { api } = useSession();
  const keys = useGet("/v1/audit/key", {});
  // It rehashes the whole log, so it waits to be asked.
  const verify = useMutation({ mutationFn: () => api.get("/v1/audit/verify") });
  const button = (
    <Button loading={verify.isPending} onClick={() => verify.mutate()}>
      Verify the log
    </Button>
  );
  return (
    <Section
      title="Verification"
      about="The server rehashes every row, and compares the result with its last signed checkpoint."
      actions={button}
    >
      <ErrorMessage error={verify.error} />
      {verify.data && (
        <div role="status">
          <Outcome {...verify.data} />
        </div>
      )}
      <Loaded query={keys}>
        {({ verifier_key, previous_keys }) => (
          <Facts
            facts={{
              "Verifier key": <code>{verifier_key}</code>,
              "Earlier keys": previous_keys.length > 0 && <code>{previous_keys.join("\n")}</code>,
              "Check evidence offline": <code>assay verify FILE --key VERIFIER_KEY</code>,
            }}
          />
        )}
      </Loaded>
    </Section>
  );
}

function Outcome({ ok, reason, checked_rows, chain_head }: Attestation) {
  return (
    <Banner name="Result" tone={ok ? "good" : "bad"} label={ok ? "The log is intact" : "The log did not verify"}>
      <Text>{reason ?? `${plural(checked_rows, "row")} checked.`}</Text>
      {ok && chain_head && <code>{chain_head.last_hash}</code>}
    </Banner>
  );
}
