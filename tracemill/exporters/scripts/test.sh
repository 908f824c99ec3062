#!/bin/bash
# Writes 1 if every expected test passes, and otherwise 0.
here=$(dirname "$0")
mkdir -p /logs/verifier
chmod go-w /logs/verifier # A process of the agent's may still be running.
reward=0
/opt/venv/bin/python -IS /opt/tracemill/tools.zip grade <"$here/job.json" && reward=1
rm -rf /logs/verifier/reward.{txt,json}
echo $reward >/logs/verifier/reward.txt
