#!/bin/bash
# Writes 1 if every expected test passes, 0 if not, and no reward if the grader itself fails.
mkdir -p /logs/verifier
chmod go-w /logs/verifier # A process of the agent's may still be running.
/opt/venv/bin/python -IS /opt/tracemill/tools.zip grade <"$(dirname "$0")/job.json"
status=$?
rm -rf /logs/verifier/reward.{txt,json}
case $status in
  0) echo 1 >/logs/verifier/reward.txt ;;
  10) echo 0 >/logs/verifier/reward.txt ;;
  *) exit $status ;;
esac
