import { Button, Fieldset, Stack } from "@mantine/core";
import type { ReactNode } from "react";
import { useAction } from "../data.ts";
import { ErrorMessage } from "./error-message.tsx";

interface FormProps<Result> {
  label: string;
  submit(): Promise<Result>;
  onDone?(result: Result): void;
  danger?: boolean;
  children: ReactNode;
}

/** Fields, the API's refusal if there is one, and the button. */
export function Form<Result>({ label, submit, onDone, danger, children }: FormProps<Result>) {
  const { mutate, isPending, error } = useAction(submit);
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        if (!isPending) mutate(undefined, { onSuccess: (result) => onDone?.(result) });
      }}
    >
      <Stack>
        {children}
        <ErrorMessage error={error} />
        <Button type="submit" loading={isPending} color={danger ? "red.9" : undefined} ml="auto">
          {label}
        </Button>
      </Stack>
    </form>
  );
}

export function FieldGroup({ legend, children }: { legend: string; children: ReactNode }) {
  return (
    <Fieldset legend={legend} px="md" pb="md" pt="xs" bg="none">
      <Stack gap="sm">{children}</Stack>
    </Fieldset>
  );
}
