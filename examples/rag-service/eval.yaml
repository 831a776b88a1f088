# Is version B of a RAG service as correct and as faithful as version A?
# The service's model, the judges and the labels are simulated, so this runs with no key: assay run eval.yaml
name: Catalogue search (simulated)
dataset: cases.csv
slice_by: [topic]

baseline_model:
  label: A
  http: &service
    start: node service.mjs a # Leave this out to test a service that is already running.
    url: "http://127.0.0.1:${PORT}/ask"
    body: { question: "{{ input }}" }
    answer: reply
    context: sources[*].text
candidate_models:
  - label: B
    http: { <<: *service, start: node service.mjs b } # Try c, which fails.

models:
  fact-judge: { provider: simulated, upstream_model: simulated-fact-judge }
  source-judge: { provider: simulated, upstream_model: simulated-source-judge }
criteria:
  correct:
    judge_prompt: Pass the answer if it gives the expected answer.
    judge_model: fact-judge
    labels: labels-correct.jsonl
  faithful:
    judge_prompt: Pass the answer if the retrieved context supports all that it claims.
    judge_model: source-judge
    labels: labels-faithful.jsonl

gate:
  noninferiority_margin: 0.05 # On both criteria.
  scores:
    faithful: { min_pass_rate: 0.8 }
