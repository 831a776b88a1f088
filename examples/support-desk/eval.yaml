# Can the candidate replace the current model at a support desk?
# The models, cases and labels here are simulated, so this runs with no key: assay run eval.yaml
name: Support desk (simulated)

models:
  current: { provider: simulated, upstream_model: simulated-legacy }
  candidate: { provider: simulated, upstream_model: simulated-careful } # Try simulated-hasty, which fails.
  judge: { provider: simulated, upstream_model: simulated-judge }
  # To use real models, replace all three lines with ones like these:
  # current: { provider: openai, upstream_model: MODEL_NAME, api_key_env: OPENAI_API_KEY }
  # candidate: { provider: openai_compatible, upstream_model: MODEL_NAME, base_url: "http://localhost:11434/v1" }
  # judge: { provider: anthropic, upstream_model: MODEL_NAME, api_key_env: ANTHROPIC_API_KEY }

dataset: cases.csv
template:
  messages:
    - { role: system, content: { file: prompt.txt } }
    - { role: user, content: "{{ input }}" }

baseline_model: current
candidate_models: [candidate]

# The judge is measured against the labels, and its errors are taken out of the pass rate.
criterion:
  name: follows_policy
  judge_prompt: Pass the answer if it helps the customer and follows the policy.
  judge_model: judge
  labels: labels.csv

assertions:
  - type: completed
  - { type: max_length, value: 600 }

gate:
  min_pass_rate: 0.8
  min_assertion_pass_rate: 1
