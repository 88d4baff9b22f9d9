"""What a request can ask of the writer. Each command checks everything, and only then emits."""
