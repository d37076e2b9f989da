"""From records to a model: fitting, the promotion gate, and the schedule."""
