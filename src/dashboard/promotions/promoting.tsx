import { Text, TextInput, type TextInputProps } from "@mantine/core";
import { useForm } from "@mantine/form";
import { Link, useLocation } from "wouter";
import type { Approval, Model, PromotionReadiness, Report, RoutingPolicy } from "../../client/index.ts";
import { MAX_OVERRIDE_LENGTH } from "../../core/limits.ts";
import { type Once, useAll } from "../data.ts";
import { useSession } from "../session/session.ts";
import { DialogButton } from "../ui/buttons.tsx";
import { Form } from "../ui/form.tsx";
import { Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Notice } from "../ui/status.tsx";
import { reportToCite, SuiteStandings, type Trial } from "./suite-standings.tsx";

interface PromotingProps {
  readiness: { data: PromotionReadiness | undefined; error: Error | null };
  trial: Trial;
  /** What a suite must call to have tried the change: the model's name, or `auto`. */
  called: string;
  /** Whether a request is for this very change. */
  isAskedBy(promotion: NonNullable<Approval["promotion"]>): boolean;
  promote(
    request: Once & { body: { report_id?: string }; query?: { override: string } },
  ): Promise<Model | RoutingPolicy | Approval>;
}

/** Testing a staged pin or a policy, and then making it live or asking to. */
export function Promoting(props: PromotingProps) {
  const { readiness, trial, isAskedBy } = props;
  const pending = useAll("/v1/approvals", { query: { status: "pending" } }).data;
  const request = pending?.find(({ promotion }) => promotion && isAskedBy(promotion));
  return (
    <Section title="Going live">
      <Loaded query={readiness}>
        {(standings) => (
          <>
            <SuiteStandings {...standings} trial={trial} />
            {standings.ready && standings.suites.length === 0 && (
              <Notice tone="info">No suite must pass first, as it changes no template under “Evals required”.</Notice>
            )}
            {request ? (
              <Notice tone="waiting">
                It is <Link href={`/approvals/${request.id}`}>waiting for approval</Link>.
              </Notice>
            ) : (
              <PromoteButton {...props} standings={standings} />
            )}
            {(!standings.ready || standings.dual_control) && <OverrideButton {...props} />}
          </>
        )}
      </Loaded>
    </Section>
  );
}

function PromoteButton({ standings, called, promote }: PromotingProps & { standings: PromotionReadiness }) {
  const { api } = useSession();
  const [, navigate] = useLocation();
  const { ready, dual_control, suites } = standings;
  const label = dual_control ? "Request approval" : "Make it live";
  const callsIt = ({ models }: Report) => models.some(({ model, route }) => [model, ...route].includes(called));
  const callsItFirst = ({ models }: Report) => models.some(({ route }) => route[0] === called);
  async function submit(once: Once) {
    // A run in which it was only a fallback shows a new order, but not a new model's answers.
    const report_id = (await reportToCite(api, suites, callsItFirst)) ?? (await reportToCite(api, suites, callsIt));
    const reply = await promote({ body: { report_id }, ...once });
    if (reply.object === "assay.approval") navigate(`/approvals/${reply.id}`);
  }
  return (
    <DialogButton
      label={label}
      title="Make this change live?"
      scope="admin"
      disabledReason={!ready && "Every suite above must pass it first."}
    >
      {(close) => (
        <Form label={label} submit={submit} onDone={close}>
          <Text>
            {dual_control ? "Production will use it once someone else approves." : "Production will use it at once."}
          </Text>
        </Form>
      )}
    </DialogButton>
  );
}

function OverrideButton({ promote }: PromotingProps) {
  return (
    <DialogButton label="Override in an outage" scope="admin" variant="subtle" size="xs">
      {(close) => <OverrideForm promote={promote} onDone={close} />}
    </DialogButton>
  );
}

function OverrideForm({ promote, onDone }: Pick<PromotingProps, "promote"> & { onDone(): void }) {
  const form = useForm({ initialValues: { override: "" } });
  return (
    <Form
      label="Make it live now"
      form={form}
      submit={(once) => promote({ body: {}, query: form.values, ...once })}
      onDone={onDone}
      danger
    >
      <Text>Production will use it at once, whatever its suites say, and without an approval.</Text>
      <OverrideReason data-autofocus {...form.getInputProps("override")} />
    </Form>
  );
}

export function OverrideReason(props: TextInputProps) {
  return (
    <TextInput
      label="Reason"
      description="The audit log keeps it for good. Each affected template shows it until its suites pass."
      required
      maxLength={MAX_OVERRIDE_LENGTH}
      {...props}
    />
  );
}
