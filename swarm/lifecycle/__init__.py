"""An agent's life: spawning, its policy, fitness, capital, promotion and retirement."""
