const MAKERS_WORDS = {
  stop: ["stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"],
  tool_calls: ["tool_calls", "tool_call", "tool_use", "function_call"],
  length: ["length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"],
  content_filter: [
    "content_filter",
    "content_filtered",
    "guardrail_intervened",
    "refusal",
    "safety",
    "image_safety",
    "recitation",
    "blocklist",
    "prohibited_content",
    "spii",
  ],
};

const OPENAI_WORD = new Map(
  Object.entries(MAKERS_WORDS).flatMap(([openai, words]) => words.map((word) => [word, openai] as const)),
);

/** Any maker's finish reason as `stop`, `tool_calls`, `length` or `content_filter`. Other words stay as they are. */
export function normalizeFinishReason(reason: string): string {
  // Gemini's OpenAI-compatible endpoint adds a suffix: `content_filter: PROHIBITED_CONTENT`.
  const word = reason.toLowerCase();
  return word.startsWith("content_filter") ? "content_filter" : (OPENAI_WORD.get(word) ?? reason);
}
