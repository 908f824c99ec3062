"""mini-swe-agent's default agent in the current folder, with no sandbox and no grading."""

import sys
from pathlib import Path

from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel

for episode in range(int(sys.argv[2])):
    model = LitellmModel(
        model_name="openai/scripted",
        model_kwargs={"api_base": sys.argv[1], "api_key": "none"},
        cost_tracking="ignore_errors",
    )
    agent = DefaultAgent(
        model,
        LocalEnvironment(),
        system_template="You fix bugs.",
        instance_template="{{ task }}",
        output_path=Path(f"{episode}.json"),
    )
    assert agent.run("Fix the bug.")["exit_status"] == "Submitted"
