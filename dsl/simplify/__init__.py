"""The normal form that analyses expect: inlined, simplified, bounded, and compressed."""
