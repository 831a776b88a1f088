// The application: it prints a queue for each ticket in its arguments, and records each call as a span.
// OpenTelemetry's own variables say where the spans go.
import { SpanKind, trace } from "@opentelemetry/api";
import { NodeSDK } from "@opentelemetry/sdk-node";

const sdk = new NodeSDK({ logRecordProcessors: [], metricReaders: [] });
sdk.start();

const said = (role, content) => JSON.stringify([{ role, parts: [{ type: "text", content }] }]);

async function queueOf(ticket) {
  const span = trace.getTracer("triage").startSpan("chat sorter", { kind: SpanKind.CLIENT });
  const response = await fetch(`${process.env.ASSAY_URL}/v1/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.ASSAY_API_KEY}` },
    body: JSON.stringify({ model: "sorter", template_id: "tpl_triage", variables: { ticket } }),
  });
  if (!response.ok) throw new Error(await response.text());
  const answer = (await response.json()).choices[0].message.content;
  span.setAttributes({
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "sorter",
    "gen_ai.input.messages": said("user", ticket),
    "gen_ai.output.messages": said("assistant", answer),
  });
  span.end();
  return answer;
}

for (const ticket of process.argv.slice(2)) console.log(await queueOf(ticket));
await sdk.shutdown();
