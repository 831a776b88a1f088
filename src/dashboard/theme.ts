import { type CSSVariablesResolver, createTheme } from "@mantine/core";

const SANS = "Inter, system-ui, sans-serif";

export const theme = createTheme({
  primaryColor: "indigo",
  primaryShade: 8,
  fontFamily: SANS,
  defaultRadius: "md",
  cursorType: "pointer",
  respectReducedMotion: true,
  fontSizes: { xs: "0.78rem", md: "0.875rem" },
  headings: {
    fontFamily: SANS,
    fontWeight: "600",
    sizes: { h1: { fontSize: "1.4rem" }, h2: { fontSize: "1rem" }, h3: { fontSize: "1rem" } },
  },
  colors: {
    dark: [
      "#dfe2e8",
      "#bfc4ce",
      "#9da4b1",
      "#7b8291",
      "#393e49",
      "#2e323b",
      "#24272f",
      "#1b1d23",
      "#15171c",
      "#101115",
    ],
  },
  components: {
    Modal: {
      defaultProps: {
        closeButtonProps: { "aria-label": "Close" },
        transitionProps: { duration: 0 },
        overlayProps: { backgroundOpacity: 0.5 },
        padding: "lg",
      },
    },
    NumberInput: { defaultProps: { hideControls: true, allowNegative: false, clampBehavior: "none" } },
    Tabs: { defaultProps: { keepMounted: false } },
    Tooltip: { defaultProps: { multiline: true, maw: 280, events: { hover: true, focus: true, touch: true } } },
  },
});

/** Mantine's own secondary text and links fall short of WCAG's contrast. */
export const readableColors: CSSVariablesResolver = () => ({
  variables: {},
  light: {
    "--mantine-color-text": "#1b1d23",
    "--mantine-color-dimmed": "#5b6270",
    "--mantine-color-placeholder": "#6c7380",
    "--mantine-color-error": "#b42318",
  },
  dark: {
    "--mantine-color-anchor": "#9db1ff",
    "--mantine-color-placeholder": "#9098a6",
    "--mantine-color-error": "#ff9b91",
  },
});
