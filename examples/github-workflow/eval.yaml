# Is the pull request's prompt no worse than the base branch's? Copy this to evals/, beside prompt.txt, cases.csv and
# labels.csv, and name your models. The workflow writes base-prompt.txt.
name: Prompt change

models:
  writer: { provider: openai, upstream_model: MODEL_NAME, api_key_env: OPENAI_API_KEY }
  judge: { provider: openai, upstream_model: MODEL_NAME, api_key_env: OPENAI_API_KEY }

dataset: cases.csv
baseline_model: { model: writer, label: base, system: { file: base-prompt.txt } }
candidate_models:
  - { model: writer, label: pull-request, system: { file: prompt.txt } }

criterion:
  judge_prompt: Pass the answer if it helps the customer and follows the policy.
  judge_model: judge
  labels: labels.csv

gate:
  noninferiority_margin: 0.05
