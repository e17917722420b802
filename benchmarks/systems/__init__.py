"""One workload on three systems: model turns and look-ups, an approval, the action, a last model turn."""
