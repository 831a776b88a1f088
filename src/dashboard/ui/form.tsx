import { Button, Fieldset, Group, NumberInput, type NumberInputProps, Stack, Text } from "@mantine/core";
import { type UseFormReturnType, useForm } from "@mantine/form";
import { useWindowEvent } from "@mantine/hooks";
import { type MouseEvent, type ReactNode, useEffect, useEffectEvent, useRef, useState } from "react";
import { ApiError, AssayError } from "../../client/index.ts";
import { type Once, useAction } from "../data.ts";
import { ErrorMessage, errorText } from "./errors.tsx";
import { exactHundredths } from "./format.ts";

interface FormProps<Result> {
  label: string;
  /** The fields' state. A refusal is shown at the field that the API names. */
  form?: Pick<UseFormReturnType<object>, "isDirty" | "errors" | "setErrors">;
  /** The form's path for a field of the API, where the two differ. */
  pathOf?(param: string): string;
  /** Pass `once` to a request that creates something. */
  submit(once: Once): Promise<Result>;
  onDone?(result: Result): void;
  /** Why submitting would fail, where that is known beforehand. */
  refusal?: Error | null;
  /** The fields are not ready to be sent. */
  isWaiting?: boolean;
  danger?: boolean;
  children: ReactNode;
}

/** Fields, the API's refusal if there is one, and the button. */
export function Form<Result>(props: FormProps<Result>) {
  const { label, form, pathOf = (param) => param, submit, onDone, refusal, isWaiting, danger, children } = props;
  const action = useAction<Result>((_, once) => submit(once), onDone);
  const element = useRef<HTMLFormElement>(null);
  const error = refusal ?? action.error;
  const [errorAtField, setErrorAtField] = useState<Error>();

  const showAtField = useEffectEvent((error: Error | null) => {
    const param = error instanceof ApiError && error.details.length === 0 ? error.param : null;
    const field = param ? findField(element.current, pathOf(param.replace(/\[(\d+)\]/g, ".$1"))) : undefined;
    form?.setErrors(error && field ? { [String(field.dataset.path)]: errorText(error, { atField: true }) } : {});
    if (!form || !error || !field) return;
    setErrorAtField(error);
    // A refusal that is known beforehand arrives while the user is typing.
    if (error === refusal) return;
    field.closest("details")?.setAttribute("open", "");
    field.focus();
  });
  useEffect(() => showAtField(error), [error]);

  const reminder = Object.keys(form?.errors ?? {}).length > 0 ? SEE_THE_FIELD : null;

  const isDirty = form?.isDirty() ?? false;
  useWindowEvent("beforeunload", (event) => element.current?.dataset.dirty === "true" && event.preventDefault());
  /** Leaving the page would lose what was typed. The new tab inherits this one's key. */
  function openLinksInNewTab(event: MouseEvent) {
    const link = (event.target as Element).closest("a");
    if (!link || !isDirty) return;
    event.preventDefault();
    event.stopPropagation();
    open(link.href);
  }

  return (
    <form
      ref={element}
      data-dirty={isDirty}
      onClickCapture={openLinksInNewTab}
      onSubmit={(event) => {
        event.preventDefault();
        event.stopPropagation();
        action.run();
      }}
    >
      <Stack>
        {children}
        <ErrorMessage error={error === errorAtField ? reminder : error} />
        <Button
          type="submit"
          loading={action.isPending || isWaiting}
          disabled={!!refusal}
          color={danger ? "red.9" : undefined}
          ml="auto"
        >
          {label}
        </Button>
      </Stack>
    </form>
  );
}

const SEE_THE_FIELD = new AssayError("Correct the field that is marked above.");

/** The field at a path, or else the nearest that holds it: `models` for `models.2`. */
function findField(form: HTMLFormElement | null, path: string): HTMLElement | undefined {
  const fields = [...(form?.querySelectorAll<HTMLElement>("[data-path]") ?? [])];
  const holders = fields.filter(({ dataset }) => `${path}.`.startsWith(`${dataset.path}.`));
  return holders.at(-1) ?? fields.find(({ dataset }) => dataset.path?.startsWith(`${path}.`));
}

/** Asks before a dialog is closed on a form that has been typed in. */
export function mayDiscardForm(dialog: Element | null): boolean {
  return !dialog?.querySelector("form[data-dirty=true]") || confirm("Discard what you have typed?");
}

interface Editing<Stored, Draft, Body> {
  draftOf(stored: Stored | undefined): Draft;
  bodyOf(draft: Draft): Body;
}

/** The form of an object that is new or being edited. An edit must not undo what someone else changed meanwhile. */
export function useEditForm<Stored, Draft extends Record<string, unknown>, Body extends object>(
  stored: Stored | undefined,
  { draftOf, bodyOf }: Editing<Stored, Draft, Body>,
) {
  const [initialValues] = useState(() => draftOf(stored));
  const form = useForm({ initialValues });
  const body = bodyOf(form.values);

  /** The fields that the user has changed. Throws if someone else has changed one of them in `current` too. */
  function changesFrom(current: Stored): Partial<Body> {
    const [opened, theirs] = [bodyOf(initialValues), bodyOf(draftOf(current))];
    const differ = (a: Body, b: Body, field: keyof Body) => JSON.stringify(a[field]) !== JSON.stringify(b[field]);
    const changed = (Object.keys(body) as (keyof Body)[]).filter((field) => differ(body, opened, field));
    if (changed.some((field) => differ(theirs, opened, field) && differ(theirs, body, field))) {
      throw new AssayError(
        "Someone else has changed what you are editing, so nothing was saved. Copy what you need, then close this form and open it again to see their change.",
      );
    }
    return Object.fromEntries(changed.map((field) => [field, body[field]])) as Partial<Body>;
  }
  return { form, body, changesFrom };
}

export function FieldGroup({ legend, children }: { legend: string; children: ReactNode }) {
  return (
    <Fieldset legend={legend} px="md" pb="md" pt="xs" bg="none">
      <Stack gap="sm">{children}</Stack>
    </Fieldset>
  );
}

interface PercentProps extends NumberInputProps {
  /** For a difference between two rates. */
  inPoints?: boolean;
}

/**
 * A threshold. The API and most papers write 80% as 0.8, and 0.8% would pass almost anything. So a value of up to 1
 * blocks the form until the user has said which was meant.
 */
export function PercentInput({ inPoints, value = "", onChange, error, ...input }: PercentProps) {
  const field = useRef<HTMLInputElement>(null);
  const typed = Number(value);
  const [confirmed, setConfirmed] = useState(typed);
  const unit = inPoints ? " pts" : "%";
  const isDoubtful = typed > 0 && (inPoints ? typed < 1 : typed <= 1) && typed !== confirmed;
  const meant = exactHundredths(typed);
  const tooHigh = typed > 100 && `It can be at most 100${unit}.`;
  const problem = tooHigh || (isDoubtful && `Did you mean ${meant}${unit}?`);
  useEffect(() => field.current?.setCustomValidity(problem || ""), [problem]);
  return (
    <div>
      <NumberInput
        {...input}
        ref={field}
        allowNegative={false}
        value={value}
        onChange={onChange}
        error={problem || error}
        rightSection={<Text c="dimmed">{unit}</Text>}
        rightSectionWidth={36}
        rightSectionPointerEvents="none"
      />
      {isDoubtful && (
        <Group gap={6} mt={6}>
          <Button size="compact-sm" onClick={() => onChange?.(Number(meant))}>
            Use {meant + unit}
          </Button>
          <Button size="compact-sm" variant="default" onClick={() => setConfirmed(typed)}>
            Keep {typed + unit}
          </Button>
        </Group>
      )}
    </div>
  );
}
