import type { createApiReference } from "@scalar/api-reference";
import { admitScriptedStyles } from "../admit-styles.ts";

declare const Scalar: { createApiReference: typeof createApiReference };

admitScriptedStyles();

// Scalar's script runs after this one, and before this event.
addEventListener("DOMContentLoaded", () =>
  Scalar.createApiReference("#reference", {
    url: "/openapi.json",
    modelsSectionLabel: "Schemas",
    withDefaultFonts: false,
    telemetry: false,
    // Each of these is a service of Scalar's, or a link to one.
    agent: { disabled: true },
    mcp: { disabled: true },
    showDeveloperTools: "never",
    hideClientButton: true,
  }),
);
