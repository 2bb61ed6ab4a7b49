"""The prompt on a terminal: keys, history, completion and colours."""
