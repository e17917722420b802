"""One workload on three systems: some model turns and look-ups, an approval, the action, a last model turn."""
