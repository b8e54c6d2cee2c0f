"""Learning a better auction from bid logs (He et al. 2013). See docs/mechanisms.md."""
