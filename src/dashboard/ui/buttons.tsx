import { Button, type ButtonProps, Modal, Text, Tooltip } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import type { ReactNode } from "react";
import { type Scope, useSession } from "../session/session.ts";
import { Form } from "./form.tsx";

export interface GuardedProps extends ButtonProps {
  scope: Scope;
  /** Another reason why it cannot be pressed. */
  obstacle?: string | false;
  "aria-label"?: string;
}

/** A button that, where it cannot be pressed, still takes the focus and says why. */
export function GuardedButton({ scope, obstacle, onClick, ...button }: GuardedProps & { onClick(): void }) {
  const reason = useSession().can(scope) ? obstacle : `This needs a key with the scope ${scope}.`;
  if (!reason) return <Button {...button} onClick={onClick} />;
  return (
    <Tooltip label={reason}>
      <Button {...button} data-disabled aria-disabled />
    </Tooltip>
  );
}

interface DialogButtonProps extends Omit<GuardedProps, "children"> {
  label: string;
  title?: string;
  children(close: () => void): ReactNode;
}

export function DialogButton({ label, title = label, children, ...button }: DialogButtonProps) {
  const [opened, { open, close }] = useDisclosure();
  return (
    <>
      <GuardedButton {...button} onClick={open}>
        {label}
      </GuardedButton>
      <Modal opened={opened} onClose={close} title={title} size={680} closeOnClickOutside={false}>
        {opened && children(close)}
      </Modal>
    </>
  );
}

interface ConfirmProps extends Omit<DialogButtonProps, "children"> {
  consequence: string;
  perform(): Promise<unknown>;
}

/** For what cannot be undone. */
export function ConfirmButton({ consequence, perform, ...dialog }: ConfirmProps) {
  return (
    <DialogButton variant="default" {...dialog}>
      {(close) => (
        <Form label={dialog.label} submit={perform} onDone={close} danger>
          <Text>{consequence}</Text>
        </Form>
      )}
    </DialogButton>
  );
}
