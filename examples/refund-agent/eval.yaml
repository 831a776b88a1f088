# Does the agent call the right tools, and pay only what is owed?
# Its model is simulated, so this runs with no key: assay run eval.yaml
name: Refund agent (simulated)
dataset: cases.jsonl
baseline_model: { label: agent, python: "app.py:answer" }
gate:
  min_assertion_pass_rate: 1
  scores:
    paid_only_what_is_owed: { min: 1 }
