"""PGPRec: graph prompts on a frozen encoder."""
