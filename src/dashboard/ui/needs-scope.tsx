import type { ReactNode } from "react";
import { type Scope, useSession } from "../session/session.ts";
import { Notice } from "./status.tsx";

/** Shows its children if the key has the scope, and otherwise says what it would take to see `what`. */
export function NeedsScope({ scope, what, children }: { scope: Scope; what: string; children?: ReactNode }) {
  if (useSession().can(scope)) return children;
  return (
    <Notice tone="info">
      To see {what}, sign in with a key that has the scope <code>{scope}</code>. An admin can issue one.
    </Notice>
  );
}
