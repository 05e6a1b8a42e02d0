"""HLO modules as the input of a campaign: where they come from, and how they are checked and shrunk."""
