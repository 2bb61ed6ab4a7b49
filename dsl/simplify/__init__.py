"""The normal form that analyses expect: inlined, simplified, bounded, and with the data compressed."""
