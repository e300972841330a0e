"""Real operators as pods on the node cluster, under Windlass and watched by Prometheus."""
