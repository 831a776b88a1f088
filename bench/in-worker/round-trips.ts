import { it } from "vitest";
import { countRoundTrips } from "../../test/support/round-trips.ts";

it("counts round trips", async () => {
  const lines = Object.entries(await countRoundTrips()).map(([name, trips]) => `${String(trips).padStart(3)}  ${name}`);
  console.log(["D1 round trips in a row, until the reply or the model's call", ...lines].join("\n"));
});
