# Bugs in a real package, an agent behind your server, and an SFT file of the episodes that fixed them.
#   tracemill run examples/swe.yaml --out runs/swe --set episodes.teacher=http://HOST:8000/v1
steps:
  tasks:
    stage: inject
    source: pypi:sqlparse==0.6.1
    limit: 200
  episodes:
    stage: rollout
    teacher: http://127.0.0.1:8000/v1
    samples: 4
  sft:
    stage: export
    format: trl
