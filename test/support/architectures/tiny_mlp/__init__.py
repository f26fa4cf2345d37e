"""A minimal second architecture. Copied into `whynot/estimation`, it would need no other change."""
