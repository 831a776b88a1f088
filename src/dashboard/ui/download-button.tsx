import { useMutation } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { GuardedButton, type GuardedProps } from "./buttons.tsx";
import { ErrorMessage } from "./error-message.tsx";

/** The browser must have begun to save the file before its address is given up. */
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
        leftSection={<Download size={14} />}
        {...button}
        scope={scope}
        loading={isPending}
        onClick={() => mutate()}
      />
      <ErrorMessage error={error} />
    </>
  );
}
