"""The commands. Only this package prints, prompts or exits."""
