"""The log, the writer, the reader and recovery."""
