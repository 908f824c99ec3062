# Synthetic questions, a small teacher in process, and an SFT file of its verified answers.
#   tracemill run examples/math.yaml --out runs/math
steps:
  questions:
    stage: generate
    limit: 32
    difficulty: 1
  answers:
    stage: rollout
    teacher: local:HuggingFaceTB/SmolLM2-360M-Instruct
    samples: 2
    temperature: 0.6
    max_tokens: 200
  sft:
    stage: export
    format: trl
