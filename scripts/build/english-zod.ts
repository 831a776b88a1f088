import type { Plugin } from "esbuild";

/** zod exports its messages in every language, which esbuild cannot leave out and each start would parse. */
export const englishZod: Plugin = {
  name: "english-zod",
  setup(build) {
    build.onLoad({ filter: /zod[/\\]v4[/\\]locales[/\\]index\.js$/ }, () => ({
      contents: 'export { default as en } from "./en.js";',
    }));
  },
};
