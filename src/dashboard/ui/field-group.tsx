import { Fieldset, Stack } from "@mantine/core";
import type { ReactNode } from "react";

export function FieldGroup({ legend, children }: { legend: string; children: ReactNode }) {
  return (
    <Fieldset legend={legend} px="md" pb="md" pt="xs" bg="none">
      <Stack gap="sm">{children}</Stack>
    </Fieldset>
  );
}
