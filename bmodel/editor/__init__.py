"""What editors need: the language server and highlighting.

`server` speaks the protocol, and `drafts` decides what is checked when. The other modules are plain
functions of a text, in which a place is a count of characters.
"""
