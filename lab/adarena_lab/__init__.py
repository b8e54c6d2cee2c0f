"""Evolution, mechanism learning, reinforcement learning and analysis."""
