import { MantineProvider } from "@mantine/core";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { useHashLocation } from "wouter/use-hash-location";
import { admitScriptedStyles } from "./admit-styles.ts";
import { acceptSignInLinks } from "./session/session.ts";
import { SignedIn } from "./session/sign-in.tsx";
import { Shell } from "./shell/shell.tsx";
import { readableColors, theme } from "./theme.ts";
import { ignoreRepeatedPresses } from "./ui/buttons.tsx";

admitScriptedStyles();
ignoreRepeatedPresses();
acceptSignInLinks();

createRoot(document.getElementById("root") as HTMLElement).render(
  <MantineProvider theme={theme} cssVariablesResolver={readableColors} defaultColorScheme="auto">
    <Router hook={useHashLocation}>
      <SignedIn>
        <Shell />
      </SignedIn>
    </Router>
  </MantineProvider>,
);
