import type { Approval } from "../../client/index.ts";
import type { Standing } from "../ui/status.tsx";

export const APPROVAL_STATUS: Record<Approval["status"], Standing> = {
  pending: { tone: "waiting", label: "Waiting" },
  approved: { tone: "good", label: "Approved" },
  rejected: { tone: "bad", label: "Rejected" },
};
