"""Records, protocols, run directories, the executor and the rollout loop."""
