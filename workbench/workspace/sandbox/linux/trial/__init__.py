"""Trial runs: the writes go to an overlay, and reach the real files only when they are applied."""
