import { Button, type ButtonProps, Modal, Text, Tooltip } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { DownloadIcon, PlusIcon } from "@primer/octicons-react";
import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useRef } from "react";
import { type Scope, useSession } from "../session/session.ts";
import { ErrorMessage } from "./errors.tsx";
import { Form, mayDiscardForm } from "./form.tsx";

interface GuardedProps extends ButtonProps {
  scope: Scope;
  /** Another reason why it cannot be pressed. */
  disabledReason?: string | false;
  "aria-label"?: string;
}

/** A button that needs a scope. When disabled it can still be focused, and a tooltip says why it is disabled. */
export function GuardedButton({ scope, disabledReason, onClick, ...button }: GuardedProps & { onClick(): void }) {
  const reason = useSession().can(scope) ? disabledReason : `This needs a key with the scope ${scope}.`;
  if (!reason) return <Button {...button} onClick={onClick} />;
  return (
    <Tooltip label={reason}>
      <Button {...button} data-disabled aria-disabled />
    </Tooltip>
  );
}

/** Adds a row to a list in a form. */
export function AddButton(props: { onClick(): void; children: ReactNode }) {
  return <Button variant="default" size="xs" mr="auto" leftSection={<PlusIcon size={14} />} {...props} />;
}

interface DialogButtonProps extends Omit<GuardedProps, "children"> {
  label: string;
  title?: string;
  /** In pixels. */
  width?: number;
  children(close: () => void): ReactNode;
}

export function DialogButton({ label, title = label, width = 680, children, ...button }: DialogButtonProps) {
  const [opened, { open, close }] = useDisclosure();
  const body = useRef<HTMLDivElement>(null);
  return (
    <>
      <GuardedButton {...button} onClick={open}>
        {label}
      </GuardedButton>
      <Modal
        opened={opened}
        onClose={() => isTopDialog(body.current) && mayDiscardForm(body.current) && close()}
        title={title}
        size={width}
        closeOnClickOutside={false}
      >
        <div ref={body}>{opened && children(close)}</div>
      </Modal>
    </>
  );
}

/** Escape reaches every open dialog, and should close only the one on top. */
const isTopDialog = (body: Element | null) => [...document.querySelectorAll("[role=dialog]")].at(-1)?.contains(body);

interface ConfirmProps extends Omit<DialogButtonProps, "children"> {
  consequence: ReactNode;
  perform(): Promise<unknown>;
}

/** For what cannot be undone. */
export function ConfirmButton({ consequence, perform, ...dialog }: ConfirmProps) {
  return (
    <DialogButton variant="default" {...dialog}>
      {(close) => (
        <Form label={dialog.label} submit={perform} onDone={close} danger>
          <Text component="div">{consequence}</Text>
        </Form>
      )}
    </DialogButton>
  );
}

/** The object URL must stay valid until the browser has begun to save the file. */
const KEEP_ADDRESS_MS = 60_000;

interface DownloadProps extends Partial<GuardedProps> {
  filename: string;
  fetchFile(): Promise<Response>;
}

/** Saves a response's bytes as they came. A plain link will not do, because the key travels in a header. */
export function DownloadButton({ filename, fetchFile, scope = "evals:read", ...button }: DownloadProps) {
  const { mutate, isPending, error } = useMutation({
    async mutationFn() {
      const href = URL.createObjectURL(await (await fetchFile()).blob());
      Object.assign(document.createElement("a"), { href, download: filename }).click();
      setTimeout(() => URL.revokeObjectURL(href), KEEP_ADDRESS_MS);
    },
  });
  return (
    <>
      <GuardedButton
        variant="default"
        size="xs"
        leftSection={<DownloadIcon size={14} />}
        {...button}
        scope={scope}
        loading={isPending}
        onClick={() => mutate()}
      />
      <ErrorMessage error={error} />
    </>
  );
}

/**
 * Makes a double click, or a held Enter, press a button once. The second press would otherwise repeat the action, or
 * land on whatever has taken the button's place.
 */
export function ignoreRepeatedPresses(): void {
  function ignore(event: Event) {
    if (!(event.target as Element).closest("button, a, [role=switch]")) return;
    event.preventDefault();
    event.stopPropagation();
  }
  addEventListener("click", (event) => event.detail > 1 && ignore(event), { capture: true });
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignore(event), { capture: true });
}
